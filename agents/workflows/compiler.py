"""Compile a workflow file to a LangGraph graph."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, cast

from langgraph.graph import END, START, StateGraph

from agents.internals.graphs import Graph
from agents.workflows.document import ALL_NODES, Document, Edge, read_document
from agents.workflows.nodes import Importer, WorkflowNode
from agents.workflows.source import Source, did_you_mean
from agents.workflows.state_schema import json_schema
from agents.workflows.templates import State, compile_condition
from approvals.values.changes import Path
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


@dataclass(frozen=True)
class _Route:
    to: str
    matches: Callable[[State], bool]
    is_conditional: bool
    place: Path


def add_edges(builder: StateGraph[Any], document: Document, source: Source) -> None:
    for origin, routes in _routes(document, source).items():
        if not routes:
            builder.add_edge(origin, END)
        elif not routes[0].is_conditional:
            builder.add_edge(origin, routes[0].to)
        else:
            fork = origin if origin == START else _add_fork(builder, origin)
            targets = [route.to for route in routes]
            builder.add_conditional_edges(fork, _chooser(origin, routes, source), targets)


def _add_fork(builder: StateGraph[Any], origin: str) -> str:
    """LangGraph routes before it pauses. From a step of its own, routing sees a person's edit."""
    fork = f"{origin} (routing)"
    builder.add_node(fork, lambda state: {}).add_edge(origin, fork)
    return fork


def _routes(document: Document, source: Source) -> dict[str, list[_Route]]:
    names = [node.name for node in document.nodes]
    in_order = [Edge.model_validate({"from": a, "to": b}) for a, b in pairwise([START, *names])]
    routes: dict[str, list[_Route]] = {name: [] for name in (START, *names)}
    for index, edge in enumerate(document.edges or in_order):
        place = ("edges", index)
        for key, name, known in (("from", edge.origin, [*routes]), ("to", edge.to, [*names, END])):
            if name not in known:
                cause = f"An edge cannot lead {key} {name!r}: there is no such node."
                raise source.error((*place, key), cause + did_you_mean(name, known))
        matches = compile_condition(edge.when, source, (*place, "when"))
        routes[edge.origin].append(_Route(edge.to, matches, edge.when is not True, place))
    if not routes[START]:
        raise source.error(("edges",), f"No edge leads from {START}.")
    for index, name in enumerate(names[:-1]):
        if not routes[name]:
            cause = f"No edge leads from {name}. If the workflow ends there, add one to {END}."
            raise source.error(("nodes", index), cause)
    return routes


def _chooser(origin: str, routes: list[_Route], source: Source) -> Callable[[State], str]:
    def choose(state: State) -> str:
        for route in routes:
            try:
                if route.matches(state):
                    return route.to
            except Exception as error:
                cause = f"The condition failed. {type(error).__name__}: {error}"
                raise source.error((*route.place, "when"), cause) from error
        cause = f"No edge from {origin} matches. Add a last one without when."
        raise source.error(routes[-1].place, cause)

    return choose
