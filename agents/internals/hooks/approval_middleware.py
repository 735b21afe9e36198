"""Tie an approval that LangChain's HumanInTheLoopMiddleware asks for to the call that then runs."""

from collections.abc import Mapping
from types import FrameType
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode, ToolRuntime

from agents.sdk.calls import guards_in
from agents.sdk.guard import guard_tool
from agents.sdk.host import AskedCall
from agents.sdk.visits import Visit, short_hash

_BATCHED = HumanInTheLoopMiddleware.after_model.__code__
_PER_CALL = HumanInTheLoopMiddleware._resolve_per_call.__code__


def calls_asked_about(frame: FrameType, visit: Visit) -> list[AskedCall]:
    """Empty unless the middleware itself is asking."""
    if frame.f_code is _PER_CALL:
        request = frame.f_locals["request"]
        call, node = request.tool_call, _node_with(request.tool_call, visit)
        return [_asked(_name(visit.task, None, call), call, node, request.tool, request.runtime)]
    if frame.f_code is not _BATCHED:
        return []
    message, runtime = frame.f_locals["last_ai_msg"], frame.f_locals["runtime"]
    _make_ids_unique(message.tool_calls)
    asked = []
    for call in (message.tool_calls[at] for at in frame.f_locals["interrupt_indices"]):
        node = _node_with(call, visit)
        tool_runtime: ToolRuntime[Any, Any] = ToolRuntime(
            state=frame.f_locals["state"],
            context=runtime.context,
            config=ensure_config(),
            stream_writer=runtime.stream_writer,
            tool_call_id=call["id"],
            store=runtime.store,
        )
        tool = node.tools_by_name[call["name"]] if node else None
        name = _name(_graph_of(visit), message.id, call)
        asked.append(_asked(name, call, node, tool, tool_runtime))
    return asked


def names_of(call: ToolCall, state: Any, visit: Visit) -> list[str]:
    """The names under which the middleware may have filed this call's approval."""
    messages = state.get("messages") if isinstance(state, Mapping) else None
    latest = (m.id for m in reversed(messages or []) if isinstance(m, AIMessage))
    return [_name(visit.task, None, call), _name(_graph_of(visit), next(latest, None), call)]


def _name(where: str, message: str | None, call: ToolCall) -> str:
    """It leaves the arguments out, so a call that changed after approval is still found."""
    return short_hash(where, message, call["id"])


def _graph_of(visit: Visit) -> str:
    """A cached reply has the same ids in every agent that is given it."""
    return visit.namespace.rpartition("|")[0]


def _make_ids_unique(calls: list[ToolCall]) -> None:
    """The middleware files edits and refusals by id, so two calls with one id would share them."""
    seen = set()
    for at, call in enumerate(calls):
        if not call["id"] or call["id"] in seen:
            call["id"] = f"{call['id'] or 'call'}_{at}"
        seen.add(call["id"])


def _node_with(call: ToolCall, visit: Visit) -> ToolNode | None:
    nodes = (node.bound for node in visit.graph_nodes.values() if isinstance(node.bound, ToolNode))
    return next((node for node in nodes if call["name"] in node.tools_by_name), None)


def _asked(
    name: str, call: ToolCall, node: ToolNode | None, tool: BaseTool | None, runtime: Any
) -> AskedCall:
    if tool is None:
        return AskedCall(name)
    gated = guard_tool(tool)
    guard = guards_in(gated)[0]
    try:
        input = (node._inject_tool_args(call, runtime, tool) if node else call)["args"]
        values = guard.parameters.bind_some(*gated._to_args_and_kwargs(dict(input), call["id"]))
        args = guard.parameters.reviewed(values)
    except Exception:  # the tool's validators refuse the call, and will say so to the model
        args = None
    return AskedCall(name, args, guard.parameters.schema, guard.declared)
