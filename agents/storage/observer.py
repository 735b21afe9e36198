"""Look at each write on its way to storage, and mend what LangGraph would get wrong later."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint
from langgraph.constants import END, START
from langgraph.types import Send

from agents.internals.graphs import Graph
from agents.internals.names import ERROR, ERROR_HANDLED, INTERRUPT, NODE_PATH, ROUTE_TO, SENDS

Writes = Sequence[tuple[str, Any]]

# Keys in the metadata of a subgraph's checkpoint at which it stops for a breakpoint.
BREAKPOINT, BREAKPOINT_UNDER = "hitl_breakpoint", "hitl_breakpoint_under"


class UnknownNode(Exception):
    pass


@dataclass(frozen=True)
class FailedTask:
    id: str
    config: RunnableConfig
    error: Exception


@dataclass
class CheckpointObserver:
    """What a saver has seen during one call of a graph."""

    graphs: dict[str, Graph] = field(default_factory=dict)  # these two by namespace
    next_nodes: dict[str, list[str]] = field(default_factory=dict)
    failed: list[FailedTask] = field(default_factory=list)
    resumed_at: str | None = None  # the checkpoint that the outermost graph started from
    misrouted: UnknownNode | None = None

    def on_load(self, config: RunnableConfig, graph: Graph, found: Checkpoint | None) -> None:
        if not self.graphs and found:
            self.resumed_at = found["id"]
        self.graphs[namespace_of(config)] = graph
        self.next_nodes[namespace_of(config)] = _next_nodes(graph, found) if found else []

    def stores_all(self, checkpoints: Mapping[str, str]) -> bool:
        """Whether this saver holds every checkpoint above a call, so that it can pause.

        They are compared by id, since a @task has its own namespace and its caller's checkpoint.
        """
        stored = {id for namespace, id in checkpoints.items() if namespace in self.graphs}
        return stored == set(checkpoints.values())

    def writes_to_store(self, config: RunnableConfig, writes: Writes, task_id: str) -> Writes:
        """Of a task that failed, only the error.

        With its output, as when only its router raised, it would count as finished, and a retry
        would end the run early.
        """
        channels = {channel for channel, _ in writes}
        if unknown := self._unknown_targets(config, writes):
            self.misrouted = UnknownNode(
                f"The graph routed to {unknown[0]!r}, but it has no node of that name."
            )
            self.failed.append(FailedTask(task_id, config, self.misrouted))
            raise self.misrouted
        if ERROR not in channels or ERROR_HANDLED in channels:
            return writes
        errors = [(channel, value) for channel, value in writes if channel == ERROR]
        _, error = errors[0]
        if isinstance(error, Exception):  # not one cancelled for a sibling's failure
            self.failed.append(FailedTask(task_id, config, error))
        return errors

    def can_wait(self, config: RunnableConfig, writes: Writes, task_path: str) -> bool:
        """Whether a task's writes may be saved with whatever is saved next.

        A step's only node is followed by a checkpoint at once. A pause is met again after a crash.
        """
        is_alone = len(self.next_nodes.get(namespace_of(config), ())) == 1
        channels = {channel for channel, _ in writes}
        is_done = task_path.startswith(NODE_PATH) and ERROR not in channels
        return channels == {INTERRUPT} or (is_alone and is_done)

    def marks_for(self, config: RunnableConfig, checkpoint: Checkpoint) -> dict[str, str]:
        """Metadata to store with a checkpoint, so that no crash can hide a breakpoint."""
        if self.misrouted:
            raise self.misrouted
        namespace = namespace_of(config)
        if (graph := self.graphs.get(namespace)) is None:
            return {}
        ran, self.next_nodes[namespace] = self.next_nodes[namespace], _next_nodes(graph, checkpoint)
        if not namespace:
            return {}
        before = listed(self.next_nodes[namespace], graph.interrupt_before_nodes)
        after = listed(ran, graph.interrupt_after_nodes)
        if not (before or after):
            return {}
        root = config["configurable"]["checkpoint_map"][""]
        return {BREAKPOINT: json.dumps([before, after]), BREAKPOINT_UNDER: root}

    def _unknown_targets(self, config: RunnableConfig, writes: Writes) -> list[str]:
        """LangGraph only logs these, and the run would end as if it had finished."""
        graph = self.graphs.get(namespace_of(config))
        targets = [c.removeprefix(ROUTE_TO) for c, _ in writes if c.startswith(ROUTE_TO)]
        targets += [value.node for _, value in writes if isinstance(value, Send)]
        return [name for name in targets if graph and name not in graph.nodes and name != END]


def listed(nodes: Sequence[str], breakpoints: str | Sequence[str]) -> list[str]:
    names = [node for node in dict.fromkeys(nodes) if node != START]
    return names if breakpoints == "*" else [node for node in names if node in breakpoints]


def _next_nodes(graph: Graph, checkpoint: Checkpoint) -> list[str]:
    updated = checkpoint.get("updated_channels") or ()
    triggered = [node for channel in updated for node in graph.trigger_to_nodes.get(channel, ())]
    return triggered + [send.node for send in checkpoint["channel_values"].get(SENDS, ())]


def namespace_of(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))
