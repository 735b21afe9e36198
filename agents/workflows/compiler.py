"""Compile a workflow file to a LangGraph graph."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

from langgraph.graph import StateGraph

from agents.internals.graphs import Graph
from agents.workflows.document import ALL_NODES, Document, read_document
from agents.workflows.edges import add_edges
from agents.workflows.nodes import Importer, WorkflowNode
from agents.workflows.source import Source, did_you_mean
from agents.workflows.state_schema import json_schema
from agents.workflows.templates import State
from approvals.values.schemas import Schema

_NODE_NAME = re.compile(r"(?!__)\w[\w .-]*")


@dataclass(frozen=True)
class Workflow:
    document: Document
    graph: Graph
    schema: Schema
    actions: list[Any]  # what its nodes name under `uses`


def compile_workflow(source: Source, find: Importer) -> Workflow:
    """Raises WorkflowError. No `run` block is executed."""
    document = read_document(source)
    _check_names(document, source)

    def merge(state: State, updates: State) -> State:
        return document.state | state | updates

    # One channel holds the whole state, since a node may write keys that nothing declares.
    builder: StateGraph[Any] = StateGraph(cast(Any, Annotated[dict, merge]))
    nodes = [
        WorkflowNode(node, source, ("nodes", index), find)
        for index, node in enumerate(document.nodes)
    ]
    for node in nodes:
        function: Any = node.function(raise_exceptions=document.config.raise_exceptions)
        builder.add_node(node.node.name, function)
    add_edges(builder, document, source)
    graph = builder.compile(
        name=document.name,
        interrupt_before=_breakpoints("interrupt_before", document, source),
        interrupt_after=_breakpoints("interrupt_after", document, source),
    )
    actions = [node.action for node in nodes if node.action]
    return Workflow(document, graph, json_schema(document, source), actions)


def choose_nodes(wanted: Sequence[str], nodes: Sequence[str]) -> list[str]:
    """Raises ValueError for a node that does not exist."""
    for name in wanted:
        if name != ALL_NODES and name not in nodes:
            hint = did_you_mean(name, [*nodes, ALL_NODES]) or f" The nodes are {', '.join(nodes)}."
            raise ValueError(f"There is no node {name!r}.{hint}")
    return list(nodes if ALL_NODES in wanted else wanted)


def _breakpoints(key: str, document: Document, source: Source) -> list[str]:
    names, wanted = [node.name for node in document.nodes], getattr(document.config, key)
    for index, name in enumerate(wanted):
        try:
            choose_nodes([name], names)
        except ValueError as error:
            raise source.error(("config", key, index), str(error)) from None
    return choose_nodes(wanted, names)


def _check_names(document: Document, source: Source) -> None:
    if document.name and not document.name.isprintable():
        raise source.error(("name",), "A name cannot hold line breaks or control characters.")
    first_lines: dict[str, int | None] = {}
    for index, node in enumerate(document.nodes):
        place = ("nodes", index, "name")
        if node.name == ALL_NODES or not _NODE_NAME.fullmatch(node.name):
            raise source.error(
                place,
                f"{node.name!r} cannot name a node. Use letters, digits, spaces, dots, - and _, "
                f"and neither {ALL_NODES} nor a leading __.",
            )
        if node.name in first_lines:
            cause = f"There is already a node {node.name}, on line {first_lines[node.name]}."
            raise source.error(place, cause)
        first_lines[node.name] = source.yaml.line_of(place)
