"""Mend a conversation that was cut off at a tool call, since a model's API would refuse it."""

from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.channels import LastValue
from langgraph.types import PregelTask

from agents.runtime.hosted_graph import HostedGraph
from agents.sdk.visits import scope_of
from approvals.models import Action, ActionStatus, Run, RunStatus
from approvals.values.text import as_text

_DID_NOT_RUN = "The run ended before this call was made, so it had no effect."
_NO_RESULT = "The run ended before this call had a result. It may or may not have had its effect."


def opening_input(hosted: HostedGraph) -> Any:
    run, channel = hosted.turn.run, hosted.graph.channels.get("messages")
    input = run.reveal(run.input)
    is_added = channel is not None and not isinstance(channel, LastValue)
    if not (is_added and isinstance(input, dict) and _follows_a_cut(run)):
        return input
    new = _messages_in(input)
    results = _missing_results(hosted, _results_among(new).keys())
    return input | {"messages": [*results, *new]} if results else input


def _follows_a_cut(run: Run) -> bool:
    cut_off = (RunStatus.CANCELLED, RunStatus.FAILED)
    return Run.objects.filter(thread=run.thread, status__in=cut_off).exists()


def _missing_results(hosted: HostedGraph, given: Collection[str]) -> list[Any]:
    if (latest := hosted.saver.get_tuple(hosted.config)) is None:
        return []
    # By its id, which leaves out what the last step's finished tasks wrote, as new input does.
    saved = hosted.graph.get_state(latest.config)
    last = next(reversed(_messages_in(saved.values)), None)
    if not isinstance(last, AIMessage):
        return []
    written = _results_among(m for task in saved.tasks for m in _messages_in(task.result))
    return [
        written.get(call["id"] or "") or _result_on_record(hosted.turn.run, saved.tasks, call)
        for call in last.tool_calls
        if call["id"] not in given
    ]


def _result_on_record(run: Run, tasks: Iterable[PregelTask], call: ToolCall) -> ToolMessage:
    """A ToolNode writes nothing until all its calls have finished."""
    scopes = [scope_of(f"{task.name}:{task.id}", None, call["id"], call["name"]) for task in tasks]
    action = Action.objects.filter(run__thread=run.thread, scope__in=scopes).last()
    if action and action.status in (ActionStatus.SUCCEEDED, ActionStatus.ANSWERED):
        return ToolMessage(
            as_text(run.reveal(action.result)), tool_call_id=call["id"], name=call["name"]
        )
    text = _DID_NOT_RUN if action and not action.attempts else _NO_RESULT
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def _messages_in(state: Any) -> list[Any]:
    messages = state.get("messages", []) if isinstance(state, dict) else []
    return messages if isinstance(messages, list) else [messages]


def _results_among(messages: Iterable[Any]) -> dict[str, Any]:
    fields = ((m, m if isinstance(m, dict) else getattr(m, "__dict__", {})) for m in messages)
    return {str(of["tool_call_id"]): message for message, of in fields if "tool_call_id" in of}
