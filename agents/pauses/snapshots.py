"""Walk a graph's live state down through its subgraphs."""

from collections.abc import Iterator
from typing import Any

from langgraph.types import Interrupt, StateSnapshot


def snapshots_in(live: StateSnapshot, path: str = "") -> Iterator[tuple[str, StateSnapshot]]:
    """Each snapshot with its graph's path, outermost first."""
    yield path, live
    for task in live.tasks:
        if isinstance(task.state, StateSnapshot) and task.result is None:
            yield from snapshots_in(task.state, f"{path}|{task.name}".removeprefix("|"))


def paused_nodes(live: StateSnapshot) -> list[str]:
    return [
        f"{path}|{task.name}".removeprefix("|")
        for path, snapshot in snapshots_in(live)
        for task in snapshot.tasks
    ]


def pending_interrupts(live: StateSnapshot) -> list[tuple[Interrupt[Any], StateSnapshot]]:
    """Each with the innermost snapshot that it was raised in."""
    found = {interrupt.id: (interrupt, live) for interrupt in live.interrupts}
    for _, snapshot in snapshots_in(live):
        found |= {i.id: (i, snapshot) for i in snapshot.interrupts if i.id in found}
    return list(found.values())
