"""Read what a compiled graph is made of."""

import dataclasses
import logging
import typing
from collections.abc import Callable, Iterator
from dataclasses import MISSING
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from pydantic import BaseModel, TypeAdapter
from typing_extensions import TypedDict

from agents.internals.graphs import Graph
from agents.loading.state_types import StateTypes

logger = logging.getLogger(__name__)
_stores: WeakKeyDictionary[Graph, dict[str, BaseStore]] = WeakKeyDictionary()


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
    for runnable in runnables_in(graph):
        if isinstance(runnable, ToolNode):
            yield from runnable.tools_by_name.values()


def stores_in(graph: Graph) -> dict[str, BaseStore]:
    """By the path of the graph that was compiled with each."""
    if graph not in _stores:
        _stores[graph] = {at: child.store for at, child in graphs_in(graph).items() if child.store}
    return _stores[graph]


def needs_event_loop(graph: Graph) -> bool:
    def only_async(part: Any, async_name: str) -> bool:
        return getattr(part, "func", True) is None and getattr(part, async_name, None) is not None

    return (
        any(only_async(runnable, "afunc") for runnable in runnables_in(graph))
        or any(only_async(tool, "coroutine") for tool in tools_in(graph))
        or any(node.timeout for child in graphs_in(graph).values() for node in child.nodes.values())
    )


def input_schema(graph: Graph) -> dict[str, Any]:
    """With the keys of the runtime context, which a run can take from its input."""
    schema, context = (
        _optional_schema(graph.get_input_jsonschema),
        schema_of_context(graph.context_schema),
    )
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


def schema_of_context(declared: Any) -> dict[str, Any]:
    if declared is None:
        return {}
    if typing.is_typeddict(declared):
        return _optional_schema(lambda: _typed_dict_schema(declared))
    return _optional_schema(lambda: TypeAdapter(declared).json_schema()) or _untyped_schema(
        declared
    )


def state_schema(graph: Graph) -> dict[str, Any]:
    if not isinstance(graph, CompiledStateGraph):
        return {}
    return _optional_schema(lambda: StateTypes(graph).json_schema())


def output_keys(graph: Graph) -> list[str] | None:
    return None if isinstance(graph.output_channels, str) else list(graph.output_channels)


def _typed_dict_schema(declared: Any) -> dict[str, Any]:
    fields = typing.get_type_hints(declared, include_extras=True)
    readable = typing.cast(Any, TypedDict)(declared.__name__, fields, total=declared.__total__)
    return TypeAdapter(readable).json_schema()


def _untyped_schema(declared: Any) -> dict[str, Any]:
    """One field that JSON cannot hold, such as a client, must not hide the others."""
    fields: list[tuple[str, Any, bool]]
    if isinstance(declared, type) and issubclass(declared, BaseModel):
        fields = [(n, f.annotation, f.is_required()) for n, f in declared.model_fields.items()]
    elif dataclasses.is_dataclass(declared):
        given = (field for field in dataclasses.fields(declared) if field.init)
        fields = [(f.name, f.type, f.default is f.default_factory is MISSING) for f in given]
    else:
        return {}
    texts = (str, str | None, "str", "str | None")
    return {
        "properties": {n: {"type": "string"} if hint in texts else {} for n, hint, _ in fields},
        "required": [name for name, _, is_required in fields if is_required],
    }


def runnables_in(graph: Graph) -> Iterator[Any]:
    for child in graphs_in(graph).values():
        for node in child.nodes.values():
            yield node.bound
            yield from node.writers
        for edges in getattr(getattr(child, "builder", None), "branches", {}).values():
            yield from (edge.path for edge in edges.values())


def _optional_schema(build: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return build()
    except Exception as error:  # a graph may hold any type, and still runs without a schema
        logger.info("No JSON Schema for this graph: %s", error)
        return {}
