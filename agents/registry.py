"""The graphs that this worker process has loaded."""

import logging
import threading
from dataclasses import dataclass, field
from typing import Any

from agents import inspection
from agents.gate.guarding import describe_tool
from agents.loading import Graph, LoadError, load_graph
from agents.manifest import AgentEntry, ManifestError, find_agent, list_agents
from agents.workflows.conversation_keys import ConversationKeys
from approvals.models import Run
from approvals.services import catalog
from approvals.services.errors import Invalid

logger = logging.getLogger(__name__)


@dataclass
class LoadedAgent:
    graph: Graph
    node_paths: list[str]
    needs_event_loop: bool
    state_schema: dict[str, Any] = field(default_factory=dict)
    interactive: bool = False
    conversation_keys: ConversationKeys = field(default_factory=ConversationKeys)


_loaded: dict[tuple[str, str, str], LoadedAgent] = {}
_lock = threading.Lock()


def load_agent(name: str) -> LoadedAgent:
    """A failed import is tried again each time, so a fixed file needs no restart."""
    try:
        entry = find_agent(name)
    except (Invalid, ManifestError) as error:
        raise LoadError(f"This worker cannot find the agent. {error}") from None
    key = (name, str(entry.manifest), entry.target)
    if key not in _loaded:
        with _lock:
            if key not in _loaded:
                _loaded[key] = _load(entry)
    return _loaded[key]


def agent_of(run: Run) -> LoadedAgent:
    return load_agent(run.agent)


def load_all() -> None:
    """At start-up, so that a broken agent is reported before anyone runs it."""
    for name in list_agents():
        try:
            load_agent(name)
        except LoadError as error:
            logger.error("%s", error)


def _load(entry: AgentEntry) -> LoadedAgent:
    try:
        graph = load_graph(entry)
        paths = inspection.node_paths(graph)
        tools = [describe_tool(tool) for tool in inspection.tools_in(graph)]
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, LoadError) else f"{type(error).__name__}: {error}"
        catalog.note_agent(entry.name, load_error=cause)
        raise LoadError(f"The agent {entry.name} could not be loaded. {cause}") from error
    catalog.note_agent(
        entry.name,
        nodes=paths,
        input_schema=inspection.input_schema(graph),
        state_schema=inspection.state_schema(graph),
    )
    for name, declared, schema in tools:
        catalog.note_tool(entry.name, name, declared, schema)
    return LoadedAgent(graph, paths, inspection.needs_event_loop(graph))
