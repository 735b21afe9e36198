"""Check a workflow's edges and lay them in its graph."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from langgraph.graph import END, START, StateGraph

from agents.workflows.document import Document, Edge
from agents.workflows.source import Source, did_you_mean
from agents.workflows.templates import State, compile_condition
from approvals.values.changes import Path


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
