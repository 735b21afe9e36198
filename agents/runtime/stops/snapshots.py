"""Walk a graph's live state down through its subgraphs."""

from collections.abc import Iterator
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt, StateSnapshot

from agents.internals.names import INTERRUPT, WHOLE_STATE, holds_state, lies_in
from agents.storage.savers import Saver


def checkpoint_of(snapshot: StateSnapshot) -> str:
    return str(snapshot.config["configurable"]["checkpoint_id"])


def _snapshots_in(live: StateSnapshot, path: str = "") -> Iterator[tuple[str, StateSnapshot]]:
    """Each snapshot with its graph's path, outermost first."""
    yield path, live
    for task in live.tasks:
        if isinstance(task.state, StateSnapshot) and task.result is None:
            yield from _snapshots_in(task.state, f"{path}|{task.name}".removeprefix("|"))


def paused_nodes(live: StateSnapshot) -> list[str]:
    return [
        f"{path}|{task.name}".removeprefix("|")
        for path, snapshot in _snapshots_in(live)
        for task in snapshot.tasks
    ]


def pending_interrupts(
    live: StateSnapshot, saver: Saver
) -> list[tuple[Interrupt[Any], StateSnapshot]]:
    """Each with the innermost snapshot that it was raised in."""
    found = {interrupt.id: (interrupt, live) for interrupt in live.interrupts}
    for _, outer in _snapshots_in(live):
        for snapshot in (outer, *_unlisted_subgraphs(outer, saver)):
            found |= {i.id: (i, snapshot) for i in snapshot.interrupts if i.id in found}
    return list(found.values())


def stored_snapshot(saved: CheckpointTuple) -> StateSnapshot:
    """As much as can be read without the graph that wrote it."""
    stored = saved.checkpoint["channel_values"]
    values = {key: value for key, value in stored.items() if holds_state(key)}
    raised = [value for _, channel, value in saved.pending_writes or () if channel == INTERRUPT]
    interrupts = tuple(interrupt for several in raised for interrupt in several)
    return StateSnapshot(
        stored.get(WHOLE_STATE, values),
        (),
        saved.config,
        saved.metadata,
        None,
        None,
        (),
        interrupts,
    )


def _unlisted_subgraphs(outer: StateSnapshot, saver: Saver) -> Iterator[StateSnapshot]:
    """LangGraph lists at most one subgraph a node, and none that a tool calls."""
    settings = outer.config["configurable"]
    above, thread = settings.get("checkpoint_ns", ""), settings["thread_id"]
    paused = [f"{above}|{t.name}:{t.id}".removeprefix("|") for t in outer.tasks if t.interrupts]
    if not paused:
        return
    for namespace in sorted(saver.namespaces() - {""}, key=len):
        place = {"thread_id": thread, "checkpoint_ns": namespace}
        is_inside = any(lies_in(namespace, task) for task in paused)
        if is_inside and (saved := saver.get_tuple({"configurable": place})):
            yield stored_snapshot(saved)
