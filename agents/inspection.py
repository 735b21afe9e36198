"""Read what a compiled graph is made of."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from agents.loading import Graph
from agents.state_types import StateTypes

logger = logging.getLogger(__name__)


def graphs_in(graph: Graph) -> dict[str, Graph]:
    """The graph under "", and its subgraphs under paths such as `billing|refund`."""
    nested = graph.get_subgraphs(recurse=True)
    return {"": graph} | {path: child for path, child in nested if isinstance(child, Pregel)}


def node_paths(graph: Graph) -> list[str]:
    return [
        f"{path}|{name}".removeprefix("|")
        for path, child in graphs_in(graph).items()
        for name in child.nodes
        if not name.startswith("__")
    ]


def tools_in(graph: Graph) -> Iterator[BaseTool]:
    for runnable in _runnables(graph):
        if isinstance(runnable, ToolNode):
            yield from runnable.tools_by_name.values()


def needs_event_loop(graph: Graph) -> bool:
    def only_async(part: Any, async_name: str) -> bool:
        return getattr(part, "func", True) is None and getattr(part, async_name, None) is not None

    return (
        any(only_async(runnable, "afunc") for runnable in _runnables(graph))
        or any(only_async(tool, "coroutine") for tool in tools_in(graph))
        or any(node.timeout for child in graphs_in(graph).values() for node in child.nodes.values())
    )


def input_schema(graph: Graph) -> dict[str, Any]:
    """With the keys of the runtime context, which a run takes from its input."""
    schema, context = _optional_schema(graph.get_input_jsonschema), context_schema(graph)
    if "properties" in schema:
        for part in ("properties", "$defs"):
            if part in context:
                schema[part] = schema.get(part, {}) | context[part] | schema.get(part, {})
    return schema


def context_schema(graph: Graph) -> dict[str, Any]:
    return _optional_schema(lambda: graph.get_context_jsonschema() or {})


def state_schema(graph: Graph) -> dict[str, Any]:
    if not isinstance(graph, CompiledStateGraph):
        return {}
    return _optional_schema(StateTypes(graph).json_schema)


def _runnables(graph: Graph) -> Iterator[Any]:
    for child in graphs_in(graph).values():
        for node in child.nodes.values():
            yield node.bound
            yield from node.writers


def _optional_schema(build: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return build()
    except Exception as error:  # a graph may hold any type, and still runs without a schema
        logger.info("No JSON Schema for this graph: %s", error)
        return {}
