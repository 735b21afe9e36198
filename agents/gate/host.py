"""What the gate needs from whoever runs the graph."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from agents.gate.escapes import Escapes
from approvals.policy.facts import Declaration

T = TypeVar("T")


class ActionRejected(Exception):
    """A person or the policy refused the action, or nobody decided in time. It did not run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Place:
    """Where in a run something is asked for. The same when its node runs again."""

    scope: str
    namespace: str
    task: str
    checkpoint: str
    checkpoints: dict[str, str]  # those of all the graphs around it, by namespace
    attempt: tuple[Any, ...]  # differs for each node or enclosing action, and each time it runs
    tool_retries: int  # of an enclosing tool, which then makes the same calls again
    escaped: tuple[BaseException, ...]  # the errors that this call may be a retry after

    @property
    def visit(self) -> tuple[Any, ...]:
        return *self.attempt, self.tool_retries

    @property
    def in_subgraph(self) -> bool:
        return "|" in self.namespace


@dataclass(frozen=True)
class ToolUse:
    tool: str
    args: dict[str, Any]
    schema: dict[str, Any] | None
    declared: Declaration | None
    idempotent: bool
    from_model: bool
    place: Place
    # Why the tool would refuse these arguments.
    problem_with: Callable[[dict[str, Any]], str | None]
    # If it does not run again, the answers to its own interrupts must go to nobody else.
    skip_interrupts: Callable[[int], None]


@dataclass(frozen=True)
class Permit:
    """Leave to run the tool once, with these arguments."""

    key: str
    args: dict[str, Any]
    note: str = ""  # what the agent should know: an edit, or guidance
    attempt: int = 1
    is_recorded: bool = True  # so that a replay skips the tool


@dataclass(frozen=True)
class Finished:
    """The call's result, without running it: from before, or a person's answer in its place."""

    value: Any
    note: str = ""
    stands_in: bool = False


@dataclass(frozen=True)
class Consultation:
    kind: Literal["question", "output", "handover"]
    text: str
    place: Place
    choices: list[Any] | None = None
    schema: dict[str, Any] | None = None


class Host(Protocol):
    """`admit` and `consult` raise GraphInterrupt to wait, and ActionRejected to refuse."""

    def admit(self, use: ToolUse) -> Permit | Finished: ...
    def succeeded(self, permit: Permit, value: Any) -> None: ...
    def failed(self, permit: Permit, error: Exception) -> None: ...
    def paused(self, permit: Permit, interrupts: int) -> None: ...
    def consult(self, consultation: Consultation) -> Any: ...


class Gate(BaseCallbackHandler):
    """Open for one call of a graph. As a callback handler, it learns of tool calls and errors."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = True

    def __init__(self, host: Host) -> None:
        self.host = host
        self.call_ids: dict[UUID | None, str | None] = {}
        self.tool_names: dict[UUID | None, str] = {}  # by a tool's run, as call_ids is
        self.retries: dict[UUID | None, int] = {}
        self.escapes = Escapes()
        self._requests: dict[UUID, tuple[str | None, str]] = {}
        self._failures: Counter[tuple[str | None, str]] = Counter()
        self.calls: set[asyncio.Task[Any]] = set()

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        self.call_ids[run_id] = call_id = details.get("tool_call_id")
        self.tool_names[run_id] = serialized["name"]
        self._requests[run_id] = request = call_id, input_str
        self.retries[run_id] = self._failures[request] if call_id else 0
        self.escapes.note_start(run_id, details.get("metadata"))

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **details: Any) -> None:
        self.escapes.note_start(run_id, details.get("metadata"))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self._failures[self._requests[run_id]] += 1
        self.on_chain_error(error, run_id=run_id, **details)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self.escapes.note_error(error, run_id, details.get("parent_run_id"))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self.escapes.note_end(run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self.escapes.note_end(run_id)

    async def finish_calls(self) -> None:
        """When one parallel call pauses, the graph stops waiting for the others. We must not."""
        while running := [call for call in self.calls if not call.done()]:
            await asyncio.gather(*running, return_exceptions=True)


_gate: ContextVar[Gate | None] = ContextVar("hitl_gate", default=None)
register_configure_hook(_gate, inheritable=True)


@contextmanager
def open_gate(host: Host) -> Iterator[Gate]:
    gate = Gate(host)
    token = _gate.set(gate)
    try:
        yield gate
    finally:
        _gate.reset(token)


def current_gate(name: str) -> Gate:
    gate = _gate.get()
    if gate is None:
        raise RuntimeError(
            f"{name} was called outside a HITL Review run, so it did not run. In a unit test, "
            "use `with hitl_site.sdk.simulated_reviewer():`. In a thread of your own, carry the "
            "context over with `contextvars.copy_context().run`."
        )
    return gate


def on_host_thread(function: Callable[..., T], *args: Any) -> Future[T]:
    """Nodes run on event loops and short-lived threads, and neither suits a database connection."""
    return _host_thread(os.getpid()).submit(function, *args)


@cache
def _host_thread(pid: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(max_workers=1, thread_name_prefix="hitl-gate")
