"""Choose a breakpoint's conditional edges again, from the state as a person has edited it.

LangGraph chose them when the node before the breakpoint ended. `update_state` would choose again,
but it also drops what parallel branches and `Command(goto=...)` have scheduled.
"""

import asyncio
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.graph._branch import BranchSpec
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._read import PregelNode
from langgraph.runtime import Runtime
from langgraph.types import Overwrite, Send, StateSnapshot

from agents.internals.names import READ, ROUTE_TO, RUNTIME, SEND, SENDS, WHOLE_STATE
from agents.sdk.plain_json import fields_of

_EDITOR = "__edit__"
Writes = list[tuple[str, Any]]


@dataclass(frozen=True)
class Router:
    graph: CompiledStateGraph[Any, Any, Any, Any]
    config: RunnableConfig
    context: Any

    def routes_after(self, live: StateSnapshot, update: dict[str, Any]) -> Writes | None:
        """All that would run next after the update, or None if it makes no difference."""
        if not live.parent_config or not live.metadata or live.metadata["source"] != "loop":
            return None
        saver: Any = self.graph.checkpointer
        previous = self.graph.get_state(live.parent_config)
        ran = {task.name for task in previous.tasks}
        edges = [(name, writer) for name in sorted(ran) for writer in self._edges_of(name)]
        edit = {k: v.value if isinstance(v, Overwrite) else v for k, v in update.items()}
        seen = {name: self._seen_after(name, previous, live) for name in ran}
        old = [self._follow(writer, seen[name]) for name, writer in edges]
        new = [self._follow(writer, seen[name] | edit) for name, writer in edges]
        stored = saver.get_tuple(live.config).checkpoint["channel_values"]
        routes: Writes = [(name, None) for name in stored if name.startswith(ROUTE_TO)]
        routes += [(SENDS, send) for send in stored.get(SENDS, ())]
        for route in routes:
            if route[1] is not None and not any(route in was for was in old):
                _check_holds_no_copy(route[1], live.values, edit)
        if old == new:
            return None
        fixed = [
            (f"{ROUTE_TO}{end}", None) for start, end in self.graph.builder.edges if start in ran
        ]
        for (name, _), was, now in zip(edges, old, new, strict=True):
            if was != now:
                routes = self._without(routes, was, name)
        return [*routes, *fixed, *(route for now in new for route in now if route not in routes)]

    def store(self, update: dict[str, Any], routes: Writes) -> None:
        """In one new checkpoint, so that no crash can part the edit from its routes."""
        writes = [*update.items(), *(r for r in routes if r[0] in self.graph.channels)]

        def write(_: Any, config: RunnableConfig) -> None:
            config["configurable"][SEND](writes)

        graph = copy.copy(self.graph)
        editor = PregelNode(channels=[], triggers=[], writers=[RunnableLambda(write)])
        graph.nodes = graph.nodes | {_EDITOR: editor}
        graph.update_state(self.config, {}, as_node=_EDITOR)

    def _seen_after(self, node: str, previous: StateSnapshot, live: StateSnapshot) -> Any:
        """The state as the node's edges saw it, which is without what parallel branches wrote."""
        if WHOLE_STATE in self.graph.channels:
            return {WHOLE_STATE: live.values}
        tasks = [task for task in previous.tasks if isinstance(task.result, dict)]
        written = [(task.name, key) for task in tasks for key in task.result or ()]
        theirs = {key for _, key in written} - {key for name, key in written if name == node}
        before = {key: value for key, value in previous.values.items() if key in theirs}
        return {key: value for key, value in live.values.items() if key not in theirs} | before

    def _edges_of(self, name: str) -> Iterator[Any]:
        for writer in self.graph.nodes[name].writers if name in self.graph.nodes else ():
            if isinstance(getattr(getattr(writer, "func", None), "__self__", None), BranchSpec):
                yield writer

    def _without(self, routes: Writes, was: Writes, name: str) -> Writes:
        if any(route not in routes for route in was):
            raise ValueError(f"The edge after {name} does not always choose alike from one state.")
        for channel, _ in was:
            if getattr(
                self.graph.builder.nodes.get(channel.removeprefix(ROUTE_TO)), "defer", False
            ):
                raise ValueError(f"The edge after {name} has already chosen a deferred node.")
        return [route for route in routes if route not in was]

    def _follow(self, writer: Any, state: dict[str, Any]) -> Writes:
        def read(keys: str | list[str], fresh: bool = False) -> Any:
            return (
                state.get(keys)
                if isinstance(keys, str)
                else {k: state[k] for k in keys if k in state}
            )

        writes: Writes = []
        own = {
            READ: read,
            SEND: writes.extend,
            RUNTIME: Runtime(context=self.context, store=self.graph.store),
        }
        config: Any = self.config | {"configurable": self.config["configurable"] | own}
        if getattr(writer.func.__self__.path, "func", True) is None:
            asyncio.run(writer.ainvoke(None, config))
        else:
            writer.invoke(None, config)
        for channel, value in writes:
            node = value.node if isinstance(value, Send) else channel.removeprefix(ROUTE_TO)
            if node not in self.graph.nodes:
                raise ValueError(f"An edge would lead to {node!r}, and there is no such node.")
        return [(channel, value if isinstance(value, Send) else None) for channel, value in writes]


def _check_holds_no_copy(send: Send, state: Any, edit: dict[str, Any]) -> None:
    """A node made this `Send`, so there is no edge to make it again."""
    given, before = fields_of(send.arg) or {}, fields_of(state) or {}
    for key, value in edit.items():
        if key in given and given[key] == before.get(key) != value:
            raise ValueError(f"{send.node} has already been sent its own copy of {key}.")
