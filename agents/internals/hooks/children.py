"""Number a node's subgraphs and tasks by what they are given, where a person had a say in them.

LangGraph numbers them by order, and resumes the nth whatever its input. If a node goes from
`[A, B]` to `[C, B]`, C would be handed what was approved and done for A.
"""

import asyncio
import itertools
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphInterrupt
from langgraph.pregel._loop import PregelLoop
from langgraph.types import PregelExecutableTask

from agents.internals.graphs import name_the_caller, running_graph
from agents.internals.hooks.wrapping import wrap
from agents.internals.names import RUN_KEY, TASK_ID
from agents.sdk.call_identity.contexts import context_of
from agents.sdk.call_identity.digests import (
    SUBGRAPH,
    TASK,
    Entry,
    Identity,
    Particulars,
    data_in,
    secrets_in,
)
from agents.sdk.executions import current_execution
from agents.sdk.host import Child, Gate, ask_host, gate_if_open
from agents.sdk.visits import Caller, Pause, cannot_wait, current_caller, note_pause, short_hash

# LangGraph counts on through a retry, and from 0 after a pause. One subgraph would then be handed
# the checkpoints of another, so each try has numbers of its own.
_NUMBERS_A_TRY = 10**6
_ORIGIN, _TASK_ORIGIN = "__hitl_origin", "__hitl_task_origin"


def install() -> None:
    wrap(PregelLoop, "__init__", _start_graph)
    wrap(PregelLoop, "accept_push", _start_task)
    wrap(PregelLoop, "_suppress_interrupt", _leave_graph)


def origin_of(
    task: PregelExecutableTask, settings: dict[str, Any]
) -> tuple[Caller, Mapping[str, Any]]:
    """What started this node or task, and the nodes of its graph."""
    caller, nodes = settings.get(_ORIGIN) or (current_caller(), {})
    started, starter = settings.get(_TASK_ORIGIN, (None, None))
    return starter if started == task.id else caller, nodes


def pausing_calls(call: Any) -> Callable[..., Any]:
    """`task().result()` raises the task's GraphInterrupt, which `except Exception` would catch."""

    def call_task(*args: Any, **kwargs: Any) -> Any:
        inner = call(*args, **kwargs)
        outer: Any = inner.get_loop().create_future() if asyncio.isfuture(inner) else Future()

        def pass_on(_: Any) -> None:
            if inner.cancelled():
                outer.cancel()
            elif isinstance(error := inner.exception(), GraphInterrupt) and not outer.done():
                outer.set_exception(Pause(*error.args[0]))
            elif not outer.done():
                outer.set_exception(error) if error else outer.set_result(inner.result())

        inner.add_done_callback(pass_on)
        outer.add_done_callback(lambda _: outer.cancelled() and inner.cancel())
        return outer

    return call_task


def _start_graph(original: Any, loop: PregelLoop, input: Any, **options: Any) -> None:
    if gate := gate_if_open():
        settings, caller = options["config"]["configurable"], current_caller()
        if caller.visit.is_hosted and settings.get(TASK_ID) == caller.visit.task:
            caller = _number_subgraph(gate, caller, input, settings)
        settings[_ORIGIN] = caller, options["nodes"]
    # `execution_info.run_id` is the config's `run_id`, which also names a call's trace. A run makes
    # a call after each pause, so its id is added only here, once the trace has begun.
    if run_id := options["config"].get("metadata", {}).get(RUN_KEY):
        options["config"] = options["config"] | {"run_id": run_id}
    original(loop, input, **options)


def _number_subgraph(gate: Gate, caller: Caller, input: Any, settings: dict[str, Any]) -> Caller:
    graph, visit = running_graph(), caller.visit
    remembers = getattr(graph, "checkpointer", None) is True
    number = _next_number(caller, SUBGRAPH, remembers=remembers)
    if getattr(visit.graph_nodes.get(visit.node), "bound", None) is graph:
        # The node is the subgraph, and its input is the state in the checkpoint.
        entry = Entry(f"{visit.task}/{number}", Identity(SUBGRAPH, ""), content=number)
        caller.take(entry)
    else:
        name = f"{SUBGRAPH}:{short_hash(*sorted(getattr(graph, 'nodes', ())))}"
        particulars = _particulars(caller, input, graph, settings)
        entry = _entry_for(gate, Child(name, particulars, number, keeps_number=remembers))
    scratchpad = settings["__pregel_scratchpad"]
    settings["__pregel_scratchpad"] = replace(scratchpad, subgraph_counter=lambda: entry.content)
    if remembers:
        name_the_caller(entry.id, caller.action)
    return caller.within(entry.id, entry=entry)


def _start_task(original: Any, loop: PregelLoop, task: Any, number: int, call: Any = None) -> Any:
    gate = gate_if_open()
    if not (gate and call and (caller := current_caller()).visit.is_hosted):
        return original(loop, task, number, call)
    name = f"{TASK}:{getattr(call.func, '__qualname__', type(call.func).__name__)}"
    particulars = _particulars(caller, call.input, call.func)
    entry = _entry_for(gate, Child(name, particulars, _next_number(caller, TASK)))
    if pushed := original(loop, task, entry.content, call):
        pushed.config["configurable"][_TASK_ORIGIN] = (
            pushed.id,
            caller.within(entry.id, entry=entry),
        )
    return pushed


def _next_number(caller: Caller, kind: str, *, remembers: bool = False) -> int:
    """LangGraph's own count, but apart inside a guarded tool, which a replay may skip."""
    count = next(caller.started.setdefault(kind, itertools.count()))
    if not (caller.tool and caller.action):
        return count if remembers else count + caller.visit.retries * _NUMBERS_A_TRY
    # One with checkpointer=True finds its memory under the same number in every call of the tool.
    first = zlib.crc32(caller.tool.encode()) if remembers else UUID(caller.action).int % 10**15
    return first + count


def _entry_for(gate: Gate, child: Child) -> Entry:
    assert gate.run_host
    return ask_host(gate.run_host.start_child, gate.site(child.name), child).result()


def _particulars(caller: Caller, input: Any, code: Any, *settings: Any) -> Particulars:
    execution = current_execution()
    if execution and execution.call_id is not None:  # the model's call has settled these
        code, settings = None, ()
    context = context_of(caller, input, settings, code)
    return Particulars(data_in(_without_message_ids(input)), secrets_in(input), context=context)


def _without_message_ids(value: Any, depth: int = 0) -> Any:
    """`add_messages` makes up a new one each time."""
    if isinstance(value, BaseMessage):
        return {name: item for name, item in value if name != "id"}
    if isinstance(value, dict) and depth < 5:
        return {key: _without_message_ids(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 5:
        return [_without_message_ids(item, depth + 1) for item in value]
    return value


def _leave_graph(original: Any, loop: PregelLoop, kind: Any, error: Any, traceback: Any) -> Any:
    """A subgraph's pause goes on through the node that called it as a Pause."""
    suppressed, gate = original(loop, kind, error, traceback), gate_if_open()
    caller, _ = loop.config["configurable"].get(_ORIGIN, (None, None))
    if not (gate and gate.run_host and caller and caller.visit.is_hosted):
        return suppressed
    if not loop.is_nested:  # on a thread of its own, so the node resumes it or nobody does
        unanswered, thread = caller.visit.unanswered, loop.config["configurable"].get("thread_id")
        (unanswered.add if suppressed else unanswered.discard)(str(thread))
    if suppressed or not isinstance(error, GraphInterrupt):
        return suppressed
    if loop.checkpointer is None:
        raise cannot_wait(caller, "What comes after a breakpoint") from None
    ask_host(gate.run_host.remember, caller).result()
    raise note_pause(caller, Pause(*error.args[0])) from None
