"""Find static breakpoints from storage alone.

A breakpoint has no id, and `invoke(None)` passes it. So a checkpoint that matches the graph's
breakpoint lists counts as waiting until a review releases it.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from agents.checkpoints.watch import BREAKPOINT, BREAKPOINT_UNDER, listed
from agents.loading.graphs import Graph
from agents.pauses.snapshots import checkpoint_of, stored_snapshot
from agents.runner.hosted_graph import HostedGraph

BREAKPOINT_PREFIX = "breakpoint:"
# In the metadata of a checkpoint that an edit made: the nodes that its review has let run.
RELEASED = "hitl_released"


@dataclass(frozen=True)
class Breakpoint:
    before: list[str]
    after: list[str]
    snapshot: StateSnapshot

    @property
    def key(self) -> str:
        return BREAKPOINT_PREFIX + checkpoint_of(self.snapshot)

    def __str__(self) -> str:
        sides = (("after", self.after), ("before", self.before))
        return "Paused " + " and ".join(
            f"{side} {', '.join(nodes)}" for side, nodes in sides if nodes
        )


def find_breakpoints(hosted: HostedGraph, live: StateSnapshot) -> list[Breakpoint]:
    return [*_in_root(hosted.graph, live), *_in_subgraphs(hosted, live)]


def _in_root(graph: Graph, live: StateSnapshot) -> Iterator[Breakpoint]:
    released = json.loads(cast(dict[str, Any], live.metadata or {}).get(RELEASED, "[]"))
    coming = [task.name for task in live.tasks if task.name not in released]
    before, after = listed(coming, graph.interrupt_before_nodes), []
    if graph.interrupt_after_nodes and live.metadata and live.metadata["source"] == "loop":
        previous = graph.get_state(cast(RunnableConfig, live.parent_config))
        after = listed([task.name for task in previous.tasks], graph.interrupt_after_nodes)
    if before or after:
        yield Breakpoint(before, after, live)


def _in_subgraphs(hosted: HostedGraph, live: StateSnapshot) -> Iterator[Breakpoint]:
    """The saver marked these as it stored them. Those already passed have closed reviews."""
    if not live.tasks:
        return
    under_this_step = {BREAKPOINT_UNDER: checkpoint_of(live)}
    for saved in list(hosted.saver.list(hosted.config, filter=under_this_step)):
        before, after = json.loads(cast(dict[str, Any], saved.metadata)[BREAKPOINT])
        yield Breakpoint(before, after, stored_snapshot(saved))
