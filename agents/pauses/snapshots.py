"""Walk a graph's live state down through its subgraphs."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt, StateSnapshot

from agents.checkpoints.savers import Saver
from agents.checkpoints.watch import INTERRUPT

_NOT_STATE = ("__", "branch:", "join:")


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
    values = {key: value for key, value in stored.items() if not key.startswith(_NOT_STATE)}
    raised = [value for _, channel, value in saved.pending_writes or () if channel == INTERRUPT]
    interrupts = tuple(interrupt for several in raised for interrupt in several)
    return StateSnapshot(
        stored.get("__root__", values), (), saved.config, saved.metadata, None, None, (), interrupts
    )


def _unlisted_subgraphs(outer: StateSnapshot, saver: Saver) -> Iterator[StateSnapshot]:
    """LangGraph lists at most one subgraph a node, and none that a tool calls."""
    settings = outer.config["configurable"]
    for task in (task for task in outer.tasks if task.interrupts):
        first = f"{settings.get('checkpoint_ns', '')}|{task.name}:{task.id}".removeprefix("|")
        for call in count():
            place = {"checkpoint_ns": f"{first}|{call}" if call else first}
            saved = saver.get_tuple({"configurable": {"thread_id": settings["thread_id"], **place}})
            if saved is None:
                break
            yield stored_snapshot(saved)
