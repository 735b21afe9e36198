"""A graph's runtime context, taken from the keys of its input that the context declares."""

from typing import Any

from agents.loading.graphs import Graph
from agents.loading.inspection import context_schema


def context_for(graph: Graph, input: Any) -> dict[str, Any] | None:
    """None where a required key is missing, as if the graph had been called without one."""
    if graph.context_schema is None or missing_context(graph, input):
        return None
    declared = context_schema(graph).get("properties", {})
    return {key: value for key, value in _keys(input).items() if key in declared}


def missing_context(graph: Graph, input: Any) -> list[str]:
    return [key for key in context_schema(graph).get("required", ()) if key not in _keys(input)]


def _keys(input: Any) -> dict[str, Any]:
    return input if isinstance(input, dict) else {}
