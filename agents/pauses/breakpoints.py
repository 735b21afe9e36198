"""Find static breakpoints from storage alone.

A breakpoint has no id and leaves no trace in a checkpoint, and `invoke(None)` passes it. So a
checkpoint that matches the graph's breakpoint lists counts as waiting until a review releases it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from agents.inspection import graphs_in
from agents.loading import Graph
from agents.pauses.snapshots import snapshots_in


@dataclass(frozen=True)
class Breakpoint:
    key: str
    before: list[str]
    after: list[str]
    snapshot: StateSnapshot

    def __str__(self) -> str:
        sides = (("after", self.after), ("before", self.before))
        return "Paused " + " and ".join(
            f"{side} {', '.join(nodes)}" for side, nodes in sides if nodes
        )


def find_breakpoints(root: Graph, live: StateSnapshot) -> list[Breakpoint]:
    graphs, found = graphs_in(root), []
    for path, snapshot in snapshots_in(live):
        graph = graphs.get(path)
        if graph is None or not snapshot.metadata:
            continue
        before = _listed((task.name for task in snapshot.tasks), graph.interrupt_before_nodes)
        after = []
        if graph.interrupt_after_nodes and snapshot.metadata["source"] == "loop":
            previous = root.get_state(cast(RunnableConfig, snapshot.parent_config))
            after = _listed((task.name for task in previous.tasks), graph.interrupt_after_nodes)
        if before or after:
            key = f"breakpoint:{snapshot.config['configurable']['checkpoint_id']}"
            found.append(Breakpoint(key, before, after, snapshot))
    return found


def _listed(nodes: Iterable[str], listed: str | Sequence[str]) -> list[str]:
    names = [node for node in dict.fromkeys(nodes) if node != "__start__"]
    return names if listed == "*" else [node for node in names if node in listed]
