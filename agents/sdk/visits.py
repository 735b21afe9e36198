"""Where in a run the code now executing is, and whether it has to wait for a person.

A node may execute many times: after each pause, crash or retry. Each time is a `Visit`. Inside it,
the node itself, each guarded tool and each subgraph's node is a `Caller`, which has its own list
of calls. `[pay(1), pay(2)]` is two calls of one caller; a call inside `pay` belongs to another.
"""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langgraph.types import Interrupt

from agents.sdk.call_identity.digests import Entry
from approvals.values.context_variables import set_to

INTERRUPT_PREFIX = "hitl:"
CANNOT_PAUSE = (
    "It is in a subgraph that keeps no checkpoints, and so cannot wait for a person. Compile the "
    "subgraph without checkpointer=False, and invoke it without a thread_id of its own."
)


class Pause(BaseException):
    """Unwinds a node that must wait. At the node's edge it becomes LangGraph's GraphInterrupt.

    That one is an Exception, so `except Exception`, `.with_retry()` and `.with_fallbacks()` would
    take it for an error and carry on without the person.
    """

    def __init__(self, *interrupts: Interrupt[Any]) -> None:
        super().__init__("Waiting for a person")
        self.interrupts = interrupts

    @classmethod
    def until(cls, *ids: UUID | str) -> "Pause":
        """The ids are those of reviews or actions."""
        return cls(*(Interrupt({"waiting_for": str(id)}, f"{INTERRUPT_PREFIX}{id}") for id in ids))


def is_ours(interrupt: Interrupt[Any]) -> bool:
    return interrupt.id.startswith(INTERRUPT_PREFIX)


@dataclass(eq=False)
class Visit:
    """One execution of a node or a task. The defaults stand for code outside any graph."""

    node: str = ""
    task: str = ""
    namespace: str = ""
    checkpoints: Mapping[str, str] = field(default_factory=dict)  # of each graph around it
    thread: str = ""
    graph_nodes: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # the node's `configurable`
    send: Callable[[Any], None] = lambda writes: None  # to the graph's state
    input: Any = None
    is_async: bool = False
    retries: int = 0  # of the node, since the graph last paused
    is_hosted: bool = False  # its pauses become reviews, rather than LangGraph's own affair
    used_gate: bool = False
    overruled: set[str] = field(default_factory=set)  # tools whose results hold a person's words
    unanswered: set[str] = field(default_factory=set)  # pauses in it that reached nobody
    model_calls: dict[str, "Caller"] = field(default_factory=dict)
    repeatable: dict[str | None, object] = field(default_factory=dict)  # tools' executions
    large_values: dict[tuple[int, int], tuple[Any, Any]] = field(default_factory=dict)  # as read
    # Proposals put off until the node's parallel calls have all come in.
    deferred: list[Callable[[], None]] = field(default_factory=list)
    async_calls: dict[asyncio.Task[Any], "Caller"] = field(default_factory=dict)

    def calls_running_on(self, loop: asyncio.AbstractEventLoop) -> list[asyncio.Task[Any]]:
        calls = self.async_calls.copy()
        return [call for call in calls if not call.done() and call.get_loop() is loop]

    @property
    def checkpoint(self) -> str:
        return self.checkpoints.get("", "")

    @property
    def in_subgraph(self) -> bool:
        return "|" in self.namespace

    @property
    def node_path(self) -> str:
        """`billing|refund`, without the ids and numbers that differ from run to run."""
        parts = (part.partition(":")[0] for part in self.namespace.split("|"))
        return "|".join(part for part in parts if not part.isdigit())


@dataclass(eq=False)
class Caller:
    id: str  # the same in each visit
    visit: Visit
    parent: "Caller | None" = None
    entry: Entry | None = None  # the action, subgraph or task that it is to its parent
    action: str | None = None  # the innermost around it, in this node or one above
    tool: str = ""  # that action's, if it is in this node
    # What it has matched or made in this visit, in order: its name, and the tool execution.
    taken: dict[str, tuple[str, object]] = field(default_factory=dict)
    started: dict[str, Iterator[int]] = field(default_factory=dict)  # counts subgraphs and tasks
    replies: list[Entry] = field(default_factory=list)  # models' replies, until they are stored
    # The idempotency keys of its failed calls, with the name and arguments of each.
    failed: dict[str, list[Any]] = field(default_factory=dict)
    writes: list[Any] = field(default_factory=list)  # to the state, by the tool that it is
    pauses: list[Pause] = field(default_factory=list)  # raised in it or below, caught or not
    errors_below: list[BaseException] = field(default_factory=list)

    def lineage(self) -> Iterator["Caller"]:
        caller: Caller | None = self
        while caller:
            yield caller
            caller = caller.parent

    def levels(self) -> list[tuple["Caller", Entry]]:
        """Each caller above, outermost first, with its entry that leads here."""
        inward = reversed(list(self.lineage()))
        return [
            (caller.parent, caller.entry) for caller in inward if caller.parent and caller.entry
        ]

    def within(self, part: str, **differences: Any) -> "Caller":
        """A caller inside this one, in the same visit."""
        inherited: dict[str, Any] = {"action": self.action, "tool": self.tool} | differences
        return Caller(
            f"{self.visit.task}/{short_hash(self.id, part)}", self.visit, self, **inherited
        )

    def take(self, entry: Entry, execution: object = None) -> None:
        self.taken[entry.id] = entry.identity.name, execution

    def nth(self, name: str, id: str = "") -> int:
        """How many of its name came before the entry with this id, or have come so far."""
        alike = [taken for taken, (its, _) in self.taken.copy().items() if its == name]
        return alike.index(id) if id in alike else len(alike)

    def forget(self, execution: object) -> None:
        """A tool is executed again for the same call, and will make the same calls again."""
        for entry in [entry for entry, (_, by) in self.taken.copy().items() if by is execution]:
            del self.taken[entry]

    def pause_to_raise(self, error: BaseException | None) -> Pause | None:
        """However its code ended, it waits if anything in it did. Only a subgraph's error wins."""
        if not self.pauses or any(error is below for below in self.errors_below):
            return None
        interrupts = {i.id: i for pause in self.pauses for i in pause.interrupts}
        return Pause(*interrupts.values())


_caller: ContextVar[Caller] = ContextVar("hitl_caller")
_paused: ContextVar[Caller | None] = ContextVar("hitl_paused_caller", default=None)


def current_caller() -> Caller:
    return _caller.get()


def acting_as(caller: Caller) -> AbstractContextManager[None]:
    return set_to(_caller, caller)


def send_writes(caller: Caller, writes: Any) -> None:
    """To the graph's state. Each guarded tool that they come from inside keeps them too."""
    caller.visit.send(writes := list(writes))
    for above in caller.lineage():
        if above.visit is caller.visit and above.tool:
            above.writes += writes


def cannot_wait(caller: Caller, what: str) -> RuntimeError:
    """A node that catches this still fails, or its run would succeed with nobody asked."""
    for above in caller.lineage():
        above.visit.unanswered.add(what)
    return RuntimeError(f"{what} did not run. {CANNOT_PAUSE}")


def note_pause(caller: Caller, pause: Pause) -> Pause:
    for above in caller.lineage():
        above.pauses.append(pause)
    return pause


@contextmanager
def may_pause(caller: Caller) -> Iterator[None]:
    """Around a guarded call or a question.

    Code that goes on after a pause, as a `finally` does, gets no further with another.
    """
    for above in caller.lineage():
        above.visit.used_gate = True
    if _paused.get() is caller:
        raise Pause()
    try:
        yield
    except Pause as pause:
        _paused.set(caller)
        note_pause(caller, pause)
        raise


def scope_of(namespace: str, outer_key: str | None, call_id: str | None, name: str) -> str:
    """Paused runs have this stored, so it must never change.

    The namespace holds the task's id, which is needed because models reuse call ids between turns.
    """
    return short_hash(namespace, outer_key, call_id, name)


def short_hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
