"""What the gate needs from whoever runs the graph."""

import asyncio
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal, Protocol, TypeVar, cast
from uuid import UUID

from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook

from agents.sdk.call_identity.digests import Entry, Particulars
from agents.sdk.executions import current_execution
from agents.sdk.side_changes import SideChanges
from agents.sdk.tool_errors import ToolErrors
from agents.sdk.visits import Caller, Visit, acting_as, current_caller, scope_of
from approvals.policy.facts import Declaration
from approvals.values.context_variables import set_to

T = TypeVar("T")


class ActionRejected(Exception):
    """A person or the policy refused the action, or nobody decided in time. It did not run."""

    __module__ = "hitl_site.sdk"  # a stored error names its class, so that must never move

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, eq=False)
class CallSite:
    """Where in a run something is asked for."""

    caller: Caller
    scope: str
    execution: object  # of the tool that it is inside, if any
    escaped: tuple[BaseException, ...]  # the errors that this call may be a retry after
    follows_a_pause: bool  # of its own visit, which it may have been computed from

    @property
    def visit(self) -> Visit:
        return self.caller.visit


@dataclass(frozen=True)
class ToolUse:
    """A guarded call, as the gate is asked about it."""

    tool: str
    particulars: Particulars
    schema: dict[str, Any] | None
    declared: Declaration | None
    idempotent: bool
    from_model: bool
    site: CallSite
    # Why the tool would refuse these arguments.
    problem_with: Callable[[dict[str, Any]], str | None]
    # Makes what the tool changed besides returning, and gives the data of its `self` after that.
    repeat: Callable[[SideChanges], Any]
    approval: "GraphApproval | None" = None
    secrets: Sequence[Any] = ()  # what the SecretStrs among its arguments hold
    unreadable: str = ""  # what in its `self` keeps it from being recognised again

    @property
    def args(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.particulars.shown)


@dataclass(frozen=True)
class GraphApproval:
    """LangChain's own middleware has asked about the call that is now being executed."""

    action: UUID
    edits: list[Any]  # arguments that it may have been told to use, which are past the validators


@dataclass(frozen=True)
class Permit:
    """Lets the tool run once, with these arguments."""

    key: str
    args: dict[str, Any]
    note: str = ""  # what the agent should know: an edit, or guidance
    entry: Entry | None = None  # if it is recorded, so that a replay skips the tool
    idempotency_key: str = ""  # `key`, unless it repeats a call that failed


@dataclass(frozen=True)
class Ending:
    """How a tool's attempt ended: with a value, an error, or a pause part-way."""

    value: Any = None
    error: Exception | None = None
    paused_in: Callable[..., Any] | None = None
    owner: Any = None  # the data of its `self` afterwards
    side_changes: SideChanges | None = None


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
    site: CallSite
    choices: list[Any] | None = None
    schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class AskedCall:
    """A model's call that LangChain's own middleware asks about."""

    name: str  # by which its execution finds the approval
    args: dict[str, Any] | None = None  # after the tool's validators, where the tool is known
    schema: dict[str, Any] | None = None
    declared: Declaration | None = None


@dataclass(frozen=True)
class Child:
    """A subgraph or a task that a node starts."""

    name: str
    input: Particulars
    number: int  # the one that LangGraph would give it
    keeps_number: bool = False  # since its memory of earlier calls is kept under that


@dataclass(frozen=True)
class Interruption:
    """A graph's own `interrupt()`."""

    value: Any
    schema: dict[str, Any] | None
    site: CallSite
    frame: FrameType | None = None  # that of the code which asks
    calls: Sequence[AskedCall] = ()


class Host(Protocol):
    """Its methods raise Pause to wait, and ActionRejected to refuse."""

    def admit(self, use: ToolUse) -> Permit | Finished: ...
    def report(self, permit: Permit, ending: Ending) -> None: ...
    def consult(self, consultation: Consultation) -> Any: ...


class RunHost(Host, Protocol):
    """The host of a real run, in which nodes pause and are replayed."""

    gates_every_tool: bool

    def can_answer_on_this_thread(self) -> bool: ...

    def keeps(self, checkpointer: Any) -> bool: ...
    def interrupt(self, asked: Interruption) -> Any: ...
    def has_gated(self, visit: Visit, tool: str) -> bool: ...
    def approval_of(self, names: Collection[str]) -> GraphApproval | None: ...
    def start_child(self, site: CallSite, child: Child) -> Entry: ...
    def recorded_reply(self, site: CallSite, request: str) -> Entry: ...
    def remember(self, caller: Caller) -> None: ...
    def end_visit(self, caller: Caller, is_paused: bool) -> None: ...
    def fail_visit(self, caller: Caller) -> None: ...


class Gate(ToolErrors):
    """Open for one call of a graph. As a callback handler, it learns of tool calls and errors."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = True

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.host = host
        self.run_host = cast(RunHost, host) if hasattr(host, "end_visit") else None
        self.turns, self.host_thread = threading.Lock(), ThreadPoolExecutor(1, "hitl-gate")
        self.call_ids: dict[UUID | None, str | None] = {}  # by a tool's run
        self.calls: set[asyncio.Task[Any]] = set()

    def site(self, name: str) -> CallSite:
        caller, execution = current_caller(), current_execution()
        tool_run = getattr(ensure_config().get("callbacks"), "parent_run_id", None)
        namespace = caller.visit.namespace
        return CallSite(
            caller,
            scope=scope_of(namespace, caller.action, self.call_ids.get(tool_run), name),
            execution=execution and execution.token,
            escaped=self.escaped_around(namespace),
            follows_a_pause=bool(caller.pauses),
        )

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        self.call_ids[run_id] = details.get("tool_call_id")
        self.on_chain_start(serialized, input_str, run_id=run_id, metadata=details.get("metadata"))

    async def finish_calls(self) -> None:
        """When one parallel call pauses, the graph stops waiting for the others. We must not."""
        while running := [call for call in self.calls if not call.done()]:
            await asyncio.gather(*running, return_exceptions=True)


_gate: ContextVar[Gate | None] = ContextVar("hitl_gate", default=None)
register_configure_hook(_gate, inheritable=True)


@contextmanager
def open_gate(host: Host) -> Iterator[Gate]:
    gate = Gate(host)
    try:
        with set_to(_gate, gate), acting_as(Caller("", Visit())):
            yield gate
    finally:  # drop the executor so that its thread exits. The new one serves a call left running
        gate.host_thread = ThreadPoolExecutor(1)


def gate_if_open() -> Gate | None:
    return _gate.get()


def current_gate(name: str) -> Gate:
    gate = _gate.get()
    if gate is None:
        raise RuntimeError(
            f"{name} was called outside a HITL Review run, so it did not run. In a unit test, "
            "use `with hitl_site.sdk.simulated_reviewer():`. In a thread of your own, carry the "
            "context over with `contextvars.copy_context().run`."
        )
    return gate


def ask_host(function: Callable[..., T], *args: Any) -> Future[T]:
    """Branches take turns, and the host sees nothing of the caller's context."""
    gate = current_gate("The host")

    def in_turn() -> T:
        with gate.turns:
            return Context().run(function, *args)

    if gate.run_host and not gate.run_host.can_answer_on_this_thread():
        return gate.host_thread.submit(in_turn)
    return done_now(in_turn)


def done_now(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    done: Future[T] = Future()
    try:
        done.set_result(function(*args, **kwargs))
    except BaseException as error:
        done.set_exception(error)
    return done
