"""The graphs that this worker process has loaded."""

import logging
import threading
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from agents.internals.graphs import Graph
from agents.loading import inspection
from agents.loading.graphs import GraphSource, source_from, source_of
from agents.loading.guarded_functions import guarded_in
from agents.loading.importing import LoadError, import_object, prepare_imports
from agents.loading.manifest import EXAMPLES, AgentEntry, ManifestError, find_agent, list_agents
from agents.loading.run_options import RunOptions
from agents.runtime.setup.server_values import FactoryArguments, arguments_for_loading
from agents.sdk.calls import guard_of
from agents.sdk.guard import describe_tool
from agents.storage.databases import store_database
from agents.storage.long_term_memory import RunStores
from agents.workflows.compiler import compile_workflow
from agents.workflows.conversation_keys import ConversationKeys
from agents.workflows.source import Source, WorkflowError, read_start
from agents.workflows.state_schema import check_input
from approvals.core import catalog
from approvals.core.errors import Invalid
from approvals.models import Run
from approvals.policy.facts import Declaration
from approvals.values.schemas import Schema

logger = logging.getLogger(__name__)


class OnAnotherServer(LoadError):
    def __init__(self, entry: AgentEntry) -> None:
        super().__init__(f"{entry.name} runs on another server. Use the dashboard or the API.")
        self.entry = entry


@dataclass
class LoadedAgent:
    entry: AgentEntry
    source: GraphSource
    node_paths: list[str]
    needs_event_loop: bool
    nodes: list[str]  # those that its author wrote: a workflow's graph has more
    input_schema: Schema
    state_schema: Schema
    tools: list[tuple[str, Declaration | None, Schema]]
    is_workflow: bool = False
    interactive: bool = False
    conversation_keys: ConversationKeys = field(default_factory=ConversationKeys)

    def lacks(self, path: str) -> bool:
        """After a crash, a run can stand at LangGraph's own `__start__`, even a subgraph's."""
        return path not in self.node_paths and not path.rpartition("|")[2].startswith("__")

    def check_input(self, input: Any) -> None:
        if self.is_workflow:
            check_input(self.input_schema, input)

    def remade(self, arguments: FactoryArguments) -> "LoadedAgent":
        """A factory may give one run other nodes and tools than it gave on loading."""
        assert self.source.factory
        source = source_from(self.source.factory, *arguments)
        known = {name for name, *_ in self.tools}
        for tool in inspection.tools_in(source.graph):
            if tool.name not in known:
                catalog.note_tool(self.entry.name, *describe_tool(tool))
        is_async = source.is_async or inspection.needs_event_loop(source.graph)
        return replace(
            self,
            source=source,
            node_paths=inspection.node_paths(source.graph),
            needs_event_loop=self.needs_event_loop or is_async,
        )


_Key = tuple[str, str, str, bytes]
_loaded: dict[_Key, LoadedAgent] = {}
_failed: set[_Key] = set()
_fatal: set[str] = set()  # agents whose import has killed other processes of this worker
_lock = threading.Lock()
_KILLS = "Importing it kills the process. Mend it, and restart the worker."


def load_agent(name: str, workflow: str = "") -> LoadedAgent:
    """A failed import is tried again each time, so a fixed file needs no restart.

    `workflow` is a file to load in place of what `langgraph.json` has under the name.
    """
    try:
        entry = _entry_for_file(name, Path(workflow)) if workflow else find_agent(name)
    except (Invalid, ManifestError) as error:
        raise LoadError(f"This worker cannot find the agent. {error}") from None
    if entry.server and not workflow:
        raise OnAnotherServer(entry)
    key = _key(entry)
    if key not in _loaded:
        with _lock:
            if key not in _loaded:
                try:
                    _loaded[key] = _load(entry)
                except LoadError:
                    _failed.add(key)
                    raise
    return _loaded[key]


def graphs_beside(entry: AgentEntry) -> dict[str, Graph]:
    """The graphs of its `langgraph.json`, by agent. A broken one is not imported again for this."""
    graphs = {}
    for name, other in list_agents().items():
        if other.manifest == entry.manifest and not other.workflow:
            with suppress(LoadError):
                if _key(other) in _loaded or _key(other) not in _failed:
                    graphs[name] = (_loaded.get(_key(other)) or load_agent(name)).source.graph
    return graphs


def agent_of(run: Run) -> LoadedAgent:
    agent = load_agent(run.agent, RunOptions.of(run).workflow)
    if agent.is_workflow and not run.steps.exists():
        try:
            agent.check_input(run.reveal(run.input))
        except Invalid as invalid:
            raise LoadError(f"The workflow cannot take this input. {invalid}") from None
    return agent


def load_all(fatal: Collection[str] = (), before_each: Callable[[str], object] = str) -> None:
    """At start-up, so that a broken agent is reported before anyone runs it."""
    _fatal.update(fatal)
    for name in (name for name, entry in list_agents().items() if not entry.server):
        before_each(name)
        try:
            load_agent(name)
        except LoadError as error:
            logger.error("%s", error)


def _key(entry: AgentEntry) -> _Key:
    return entry.name, str(entry.manifest), entry.target, _workflow_text(entry)


def _entry_for_file(name: str, file: Path) -> AgentEntry:
    listed = list_agents().get(name)
    return replace(listed, target=str(file)) if listed else AgentEntry(name, file.name, file)


def _workflow_text(entry: AgentEntry) -> bytes:
    """Part of the key, so that an edited workflow takes effect at once."""
    with suppress(OSError):
        return read_start(entry.workflow) if entry.workflow else b""
    return b""


def _load(entry: AgentEntry) -> LoadedAgent:
    listed = list_agents().get(entry.name)
    # A file given for one run must not change what the pages say of the listed agent.
    stands_in = listed is not None and listed.workflow != entry.workflow
    try:
        if entry.name in _fatal:
            raise LoadError(_KILLS)
        agent = _load_workflow(entry, entry.workflow) if entry.workflow else _load_graph(entry)
    except (Exception, SystemExit) as error:
        cause = _explain(error, entry.manifest.parent)
        if not stands_in:
            catalog.note_agent(entry.name, load_error=cause)
        raise LoadError(f"The agent {entry.name} could not be loaded. {cause}") from error
    if not stands_in:
        catalog.note_agent(
            entry.name,
            nodes=agent.nodes,
            input_schema=agent.input_schema,
            state_schema=agent.state_schema,
            output_keys=inspection.output_keys(agent.source.graph),
        )
        for name, declared, schema in agent.tools:
            catalog.note_tool(entry.name, name, declared, schema)
    return agent


def _explain(error: BaseException, project: Path) -> str:
    """With the last line of the project's own that the error passed through."""
    if isinstance(error, LoadError | WorkflowError):
        return str(error)
    places = [
        f" ({file.relative_to(project)}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if (file := Path(frame.filename)).is_relative_to(project)
        and "site-packages" not in file.parts
    ]
    return f"{type(error).__name__}: {error}{places[-1] if places else ''}"


def _load_graph(entry: AgentEntry) -> LoadedAgent:
    found = import_object(entry)
    with RunStores(store_database(), entry, dict).in_use():
        source = source_of(found, *arguments_for_loading(entry.name))
    graph = source.graph
    paths = inspection.node_paths(graph)
    return LoadedAgent(
        entry,
        source,
        node_paths=paths,
        needs_event_loop=source.is_async or inspection.needs_event_loop(graph),
        nodes=paths,
        input_schema=inspection.input_schema(graph),
        state_schema=inspection.state_schema(graph),
        tools=_tools_of(graph),
    )


def _tools_of(graph: Graph) -> list[tuple[str, Declaration | None, Schema]]:
    called = guarded_in(inspection.runnables_in(graph))
    found = [*called, *map(describe_tool, inspection.tools_in(graph))]
    return list({tool[0]: tool for tool in found}.values())


def _load_workflow(entry: AgentEntry, file: Path) -> LoadedAgent:
    beside_it = AgentEntry(entry.name, file.name, file)
    if entry.manifest != EXAMPLES:  # or their modules' names would shadow the user's
        prepare_imports(entry)
        prepare_imports(beside_it)
    workflow = compile_workflow(
        Source(file), lambda target: import_object(replace(beside_it, target=target))
    )
    tools = [describe_tool(action) for action in workflow.actions if isinstance(action, BaseTool)]
    guards = filter(None, map(guard_of, workflow.actions))
    return LoadedAgent(
        entry,
        GraphSource(workflow.graph),
        node_paths=inspection.node_paths(workflow.graph),
        needs_event_loop=False,
        nodes=[node.name for node in workflow.document.nodes],
        input_schema=workflow.schema,
        state_schema=workflow.schema,
        tools=[*tools, *((g.name, g.declared, g.parameters.schema) for g in guards)],
        is_workflow=True,
        interactive=workflow.document.config.is_conversation,
        conversation_keys=workflow.document.config.conversation_keys,
    )
