"""Make a graph of what an entry of `langgraph.json` points to."""

import asyncio
import inspect
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from agents.loading.importing import LoadError, import_object
from agents.loading.manifest import AgentEntry

Graph = Pregel[Any, Any, Any, Any]


def load_graph(entry: AgentEntry) -> Graph:
    return _as_graph(import_object(entry), entry.target)


def _as_graph(found: Any, target: str) -> Graph:
    if callable(found) and not isinstance(found, Pregel | StateGraph):
        wants_config = any(
            parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
            for parameter in inspect.signature(found).parameters.values()
        )
        found = found({"configurable": {}}) if wants_config else found()
        if inspect.iscoroutine(found):
            found = asyncio.run(found)
    if isinstance(found, StateGraph):
        return found.compile()
    if not isinstance(found, Pregel):
        raise LoadError(f"{target} is a {type(found).__name__}, not a LangGraph graph.")
    return found
