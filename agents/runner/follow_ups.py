"""Mend a conversation that was cut off at a tool call, since a model's API would refuse it."""

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.channels import LastValue

from agents.runner.hosted_graph import HostedGraph
from approvals.models import Run, RunStatus

_NO_RESULT = "The run ended before this call had a result. Do not assume that it took effect."


def opening_input(hosted: HostedGraph) -> Any:
    run, channel = hosted.turn.run, hosted.graph.channels.get("messages")
    is_added = channel is not None and not isinstance(channel, LastValue)
    if not (is_added and isinstance(run.input, dict) and _follows_a_cut(run)):
        return run.input
    if not (results := _missing_results(hosted)):
        return run.input
    new = run.input.get("messages", [])
    return run.input | {"messages": [*results, *(new if isinstance(new, list) else [new])]}


def _follows_a_cut(run: Run) -> bool:
    cut_off = (RunStatus.CANCELLED, RunStatus.FAILED)
    return Run.objects.filter(thread=run.thread, status__in=cut_off).exists()


def _missing_results(hosted: HostedGraph) -> list[ToolMessage]:
    live = hosted.graph.get_state(hosted.config)
    # New input drops what finished tasks wrote in the last step, which only `live` includes.
    saved = hosted.graph.get_state(live.config).values.get("messages", [])
    if not (saved and isinstance(saved[-1], AIMessage)):
        return []
    since = live.values["messages"][len(saved) :]
    finished = {m.tool_call_id: m for m in since if isinstance(m, ToolMessage)}
    return [
        finished.get(call["id"] or "")
        or ToolMessage(_NO_RESULT, tool_call_id=call["id"], name=call["name"], status="error")
        for call in saved[-1].tool_calls
    ]
