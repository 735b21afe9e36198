"""One call of a graph, sync or async, with the gate open and its steps recorded."""

import asyncio
import copy
from contextlib import aclosing, closing
from typing import Any, cast
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import get_checkpoint_id
from langgraph.constants import START
from langgraph.types import StateSnapshot

from agents.event_loop import run_async
from agents.internals.graphs import Graph
from agents.internals.names import RUN_KEY
from agents.loading.run_options import RunOptions
from agents.runtime.gate.database_gate import DatabaseGate
from agents.runtime.recorder import StepRecorder
from agents.runtime.registry import LoadedAgent
from agents.runtime.setup.run_setup import RunSetup
from agents.runtime.streaming import GraphStream
from agents.sdk.host import ask_host, open_gate
from agents.storage.observer import CheckpointObserver
from agents.storage.savers import saver_for
from agents.storage.serializer import serializer_for
from approvals.core.runs.leases import Turn
from approvals.core.runs.streams import StreamWriter

MAX_STEPS = 1_000  # from one pause to the next, unless the graph sets its own recursion_limit
_LIMIT_OF_CREATE_AGENT = 9_999
_ONLY_WORKS_ASYNC = ("Synchronous implementation of", "In an sync context")


class HostedGraph:
    """A user's graph on our checkpoints."""

    def __init__(self, agent: LoadedAgent, turn: Turn, writer: StreamWriter) -> None:
        self.setup = RunSetup(agent, turn)
        self.agent, self.turn = self.setup.agent, turn
        self.context = self.setup.context
        self.saver = saver_for(turn, serializer_for(self.agent.source.graph.checkpointer))
        self.graph = self._hosted(self.agent.source.graph)
        self.recorder = StepRecorder(turn, self.saver)
        self.gate = DatabaseGate(turn, self.saver)
        self.stream = GraphStream(turn, writer)
        own_limit = (self.graph.config or {}).get("recursion_limit", _LIMIT_OF_CREATE_AGENT)
        limit = MAX_STEPS if own_limit >= _LIMIT_OF_CREATE_AGENT else own_limit
        self.config: RunnableConfig = self.setup.config | {
            "recursion_limit": min(limit, RunOptions.of(turn.run).recursion_limit or limit),
            "callbacks": self.stream.callbacks,
        }

    def _hosted(self, graph: Graph) -> Graph:
        store = self.setup.stores.store_for(graph)
        # Compiling again would drop its breakpoints, and graph.copy() its type allowlist.
        graph = copy.copy(graph)
        graph.checkpointer = self.saver
        graph.store = store
        RunOptions.of(self.turn.run).add_breakpoints(graph)
        return graph

    def live_state(self) -> StateSnapshot:
        return self.graph.get_state(self.config, subgraphs=True)

    def has_input(self, live: StateSnapshot) -> bool:
        """Checkpoints carry the id of the run that wrote them."""
        return cast(dict[str, Any], live.metadata or {}).get(RUN_KEY) == str(self.turn.run.pk)

    def invoke(self, input: Any) -> None:
        self.saver.observer = CheckpointObserver()
        self.gate = DatabaseGate(self.turn, self.saver)
        self.stream.writer.steps = self.recorder.count
        options = {
            "stream_mode": ["checkpoints", *self.stream.modes],
            "subgraphs": self.stream.subgraphs,
            "output_keys": self.graph.output_channels,
            "durability": "sync",
            "context": self.context,
        }
        with self.setup.stores.in_use(), self.saver.saving_by_step(), closing(self.gate):
            if self.agent.needs_event_loop:
                run_async(self._stream_async(input, options))
            else:
                self._stream(input, options)

    def actions_behind(self, error: BaseException) -> set[UUID]:
        """LangGraph raises one branch's error, though its siblings may have failed too."""
        failed = self.saver.observer.failed
        steps = [get_checkpoint_id(task.config) for task in failed if task.error is error]
        siblings = [task.error for task in failed if get_checkpoint_id(task.config) in steps]
        return self.gate.failures.behind(error, *siblings)

    def needs_event_loop_after(self, error: BaseException) -> bool:
        """An async-only middleware hook or @task cannot be seen until it is reached."""
        return not self.agent.needs_event_loop and str(error).startswith(_ONLY_WORKS_ASYNC)

    def _stream(self, input: Any, options: dict[str, Any]) -> None:
        with self.agent.source.opened() as graph:
            stream: Any = self._hosted(graph).stream(input, self.config, **options)
            with open_gate(self.gate), closing(stream):
                for event in stream:
                    if checkpoint := self._pass_on(event):
                        self._record(checkpoint)

    async def _stream_async(self, input: Any, options: dict[str, Any]) -> None:
        async with self.agent.source.opened_async() as graph:
            stream: Any = self._hosted(graph).astream(input, self.config, **options)
            with open_gate(self.gate) as gate:
                try:
                    async with aclosing(stream):
                        async for event in stream:
                            if checkpoint := self._pass_on(event):
                                await asyncio.wrap_future(ask_host(self._record, checkpoint))
                finally:
                    await gate.finish_calls()

    def _pass_on(self, event: Any) -> dict[str, Any] | None:
        """Returns a checkpoint of the outermost graph, which is to be recorded."""
        namespace, mode, data = event if self.stream.subgraphs else cast(Any, ((), *event))
        if mode != "checkpoints":
            self.stream.on_event(namespace, mode, data)
        is_a_step = mode == "checkpoints" and not namespace and data["next"] != [START]
        return data if is_a_step else None

    def _record(self, checkpoint: dict[str, Any]) -> None:
        self.recorder.on_checkpoint(checkpoint)
        self.stream.writer.steps = self.recorder.count
