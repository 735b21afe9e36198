"""Read what a compiled graph is made of."""

import logging
import typing
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from agents.loading.graphs import Graph
from agents.loading.state_types import StateTypes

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
    if not schema and isinstance(graph, CompiledStateGraph):
        # Pydantic cannot read every state, such as a typing.TypedDict before Python 3.12.
        schema, keys = state_schema(graph), graph.builder.schemas[graph.builder.input_schema]
        if "properties" in schema:
            schema["properties"] = {k: v for k, v in schema["properties"].items() if k in keys}
    if "properties" in schema:
        for part in ("properties", "$defs"):
            if part in context:
                schema[part] = schema.get(part, {}) | context[part]
    return schema


def context_schema(graph: Graph) -> dict[str, Any]:
    declared: Any = graph.context_schema
    if typing.is_typeddict(declared):
        return _optional_schema(lambda: _typed_dict_schema(declared))
    return _optional_schema(lambda: graph.get_context_jsonschema() or {})


def state_schema(graph: Graph) -> dict[str, Any]:
    if not isinstance(graph, CompiledStateGraph):
        return {}
    return _optional_schema(lambda: StateTypes(graph).json_schema())


def _typed_dict_schema(declared: Any) -> dict[str, Any]:
    fields = typing.get_type_hints(declared, include_extras=True)
    readable = typing.cast(Any, TypedDict)(declared.__name__, fields, total=declared.__total__)
    return TypeAdapter(readable).json_schema()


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
