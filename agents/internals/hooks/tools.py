"""Gate a LangChain tool where it executes, whoever has come to call it."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.prebuilt import ToolNode
from langgraph.types import PregelExecutableTask

from agents.internals.hooks.approval_middleware import names_of
from agents.internals.hooks.wrapping import wrap, wrap_async
from agents.sdk.call_identity.digests import SUBGRAPH, data_in
from agents.sdk.executions import Execution, executing, gating_every_tool, is_under_middleware
from agents.sdk.guard import guard_tool
from agents.sdk.host import Gate, GraphApproval, ask_host, gate_if_open
from agents.sdk.middleware import ReviewMiddleware
from agents.sdk.tool_copies import bypasses_run, following_original
from agents.sdk.visits import Caller, Visit, acting_as, current_caller, short_hash
from approvals.values.changes import same
from approvals.values.context_variables import set_to

_EDGES_AFTER_TOOLS = ("tools_to_model", "route_tool_responses")
_REMEMBERED_TOOLS = 1_000
_gated: dict[int, tuple[BaseTool, BaseTool]] = {}


@dataclass(frozen=True, eq=False)
class _ModelCall:
    """One call on its way through a ToolNode and its middleware."""

    call: ToolCall
    caller: Caller
    names: list[str]  # under which LangChain's own middleware would have asked about it
    is_fixed: bool


_model_call: ContextVar[_ModelCall | None] = ContextVar("hitl_model_call", default=None)


def install() -> None:
    wrap(ToolNode, "_run_one", _run_call)
    wrap_async(ToolNode, "_arun_one", _run_call_async)
    wrap(ToolNode, "_execute_tool_sync", _hand_to_tool)
    wrap_async(ToolNode, "_execute_tool_async", _hand_to_tool)
    wrap(BaseTool, "run", _run_tool)
    wrap_async(BaseTool, "arun", _run_tool_async)


def let_model_reply(task: PregelExecutableTask, visit: Visit) -> None:
    """`return_direct` would end the run with a reviewer's words as the reply to the customer."""
    tools = getattr(getattr(visit.graph_nodes.get(visit.node), "bound", None), "tools_by_name", {})
    if not any(name in tools and tools[name].return_direct for name in visit.overruled):
        return
    for writer in task.writers:
        edge: Any = getattr(getattr(writer, "func", None), "__self__", None)
        router = getattr(getattr(edge, "path", None), "func", None)
        if getattr(router, "__name__", "") in _EDGES_AFTER_TOOLS:
            routes = [f"branch:to:{node}" for node in edge.ends.values()]
            others = [write for write in task.writes if write[0] not in routes]
            task.writes.clear()
            task.writes.extend([*others, (routes[0], None)])


def _run_call(original: Any, node: ToolNode, call: ToolCall, kind: Any, runtime: Any) -> Any:
    with _calling(node, call, runtime):
        return original(node, call, kind, runtime)


async def _run_call_async(
    original: Any, node: ToolNode, call: ToolCall, kind: Any, runtime: Any
) -> Any:
    with _calling(node, call, runtime):
        return await original(node, call, kind, runtime)


@contextmanager
def _calling(node: ToolNode, call: ToolCall, runtime: Any) -> Iterator[None]:
    gate, outer = gate_if_open(), _model_call.get()
    if gate is None or (outer and outer.call is call):  # the async one may call the other
        yield
        return
    caller = current_caller()
    visit = caller.visit
    is_the_node = getattr(visit.graph_nodes.get(visit.node), "bound", None) is node
    if is_the_node:  # its calls are in the checkpoint, and none stands in another's place
        part = short_hash(call["id"], call["name"], data_in(call["args"]))
        caller = visit.model_calls.setdefault(part, caller.within(part, started=caller.started))
    names = names_of(call, runtime.state, visit)
    is_fixed = is_the_node and all(e.identity.name == SUBGRAPH for _, e in caller.levels())
    with ExitStack() as stack:
        stack.enter_context(acting_as(caller))
        if _holds_our_middleware([node._wrap_tool_call, node._awrap_tool_call]):
            stack.enter_context(gating_every_tool())
        stack.enter_context(set_to(_model_call, _ModelCall(call, caller, names, is_fixed)))
        yield


def _holds_our_middleware(functions: list[Any]) -> bool:
    """Middleware that stands before ours may execute a tool without passing the call on."""
    seen = set()
    for function in functions:
        if isinstance(getattr(function, "__self__", None), ReviewMiddleware):
            return True
        if inspect.isfunction(function) and function not in seen:
            seen.add(function)
            functions.append(getattr(function, "__wrapped__", None))
            for cell in function.__closure__ or ():
                with suppress(ValueError):
                    functions.append(cell.cell_contents)
    return False


def _hand_to_tool(original: Any, node: ToolNode, request: Any, *args: Any) -> Any:
    """A class that has its own `invoke` or `run` may never reach the hook below."""
    tool, gate = request.tool, gate_if_open()
    if gate and tool and bypasses_run(tool) and _must_gate(gate, tool, _approval_in_hand(gate)):
        request = request.override(tool=_gated_copy(tool))
    return original(node, request, *args)


def _run_tool(original: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _executing(tool, tool_input, kwargs.get("tool_call_id")) as given:
        return original(*given, *args, **kwargs)


async def _run_tool_async(
    original: Any, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any
) -> Any:
    with _executing(tool, tool_input, kwargs.get("tool_call_id")) as given:
        return await original(*given, *args, **kwargs)


@contextmanager
def _executing(tool: BaseTool, input: Any, call_id: str | None) -> Iterator[tuple[BaseTool, Any]]:
    if (gate := gate_if_open()) is None:
        yield tool, input
        return
    caller, made = current_caller(), _call_in_hand()
    given = tool._filter_injected_args(input) if isinstance(input, dict) else input
    approval = _approval_in_hand(gate)
    if made and approval and any(same(edit, data_in(given)) for edit in approval.edits):
        # The edit is already validated. Validate the model's call, and the gate swaps the edit in.
        input = {name: input[name] for name in input.keys() - given.keys()} | made.call["args"]
        given = tool._filter_injected_args(input)
    execution = Execution(
        _gated_copy(tool) if _must_gate(gate, tool, approval) else tool,
        caller,
        call_id,
        given,
        token=object(),
        approval=approval,
        is_fixed=bool(made and made.is_fixed),
    )
    # Executed again for one call, it makes the same calls again rather than further ones.
    request = call_id and short_hash(call_id, tool.name, data_in(given), id(made) if made else None)
    if earlier := caller.visit.repeatable.pop(request, None):
        caller.forget(earlier)
        execution = replace(execution, token=earlier)
    has_failed = True
    try:
        with executing(execution), following_original(tool):
            yield execution.tool, input
        has_failed = False
    finally:
        if request and (made or has_failed):
            caller.visit.repeatable[request] = execution.token


def _call_in_hand() -> _ModelCall | None:
    made = _model_call.get()
    return made if made and made.caller is current_caller() else None


def _approval_in_hand(gate: Gate) -> GraphApproval | None:
    made = _call_in_hand()
    if not (made and gate.run_host and made.caller.visit.is_hosted):
        return None
    return ask_host(gate.run_host.approval_of, made.names).result()


def _must_gate(gate: Gate, tool: BaseTool, approval: GraphApproval | None) -> bool:
    caller, host = current_caller(), gate.run_host
    if caller.tool == tool.name:  # a wrapper, which has passed the gate under this name
        return False
    if is_under_middleware() or approval or (host and host.gates_every_tool):
        return True
    # A verdict stands, though a new policy or a deploy has since taken the tool out from the gate.
    return host is not None and ask_host(host.has_gated, caller.visit, tool.name).result()


def _gated_copy(tool: BaseTool) -> BaseTool:
    if type(tool) not in (StructuredTool, Tool):  # a copy would keep its old attributes
        return guard_tool(tool)
    if len(_gated) > _REMEMBERED_TOOLS:
        _gated.clear()
    # The tool is kept beside its copy, so that its id cannot pass to another.
    pair = _gated.get(id(tool)) or (tool, guard_tool(tool))
    _gated[id(tool)] = pair
    return pair[1]
