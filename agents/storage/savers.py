"""LangGraph's official savers, made to encrypt, to serve async graphs and to take any value."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import psycopg
from django.db import connection
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver
from psycopg.rows import dict_row

from agents.internals import graphs
from agents.internals.graphs import Graph, running_graph
from agents.internals.names import DELTA_COUNTERS
from agents.storage.databases import checkpoint_database
from agents.storage.observer import CheckpointObserver, Writes, namespace_of
from agents.storage.serializer import Blob, is_inline, is_kept_in_clear
from agents.storage.superseded import HISTORY, delete_superseded
from agents.storage.unsaved import UnsavedRows
from approvals.core.runs.leases import Turn

FEW_CHECKPOINTS, MANY_CHECKPOINTS = 4, 10

_NAMESPACES = "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = ?"


@dataclass
class _Known:
    """Of the thread. Only this turn writes to it, so none of this needs asking twice."""

    namespaces: set[str] | None
    rebuilt: set[str] = field(default_factory=set)  # channels, from their history
    has_recorder: bool = False
    has_subgraph: bool = False
    step: int = 0
    written: int = 0  # checkpoints, since superseded ones were last deleted

    def note(self, namespace: str, step: int) -> None:
        self.has_subgraph |= bool(namespace)
        self.step, self.written = max(self.step, step), self.written + 1
        if self.namespaces is not None:
            self.namespaces.add(namespace)


class Saver(BaseCheckpointSaver[str]):
    """For one turn of a run. LangGraph copies it, so what changes is kept in objects of its own."""

    def __init__(self, turn: Turn, serde: SerializerProtocol) -> None:
        super().__init__(cast(Any, None), serde=serde)  # type: ignore[misc]
        self.turn, self.thread = turn, str(turn.run.thread)
        self.observer, self.database = CheckpointObserver(), checkpoint_database()
        self.unsaved = UnsavedRows(turn, is_sqlite=isinstance(self, SqliteSaver))
        is_new = turn.is_first and not turn.run.continues
        self.known = _Known(namespaces=set() if is_new else None)

    @contextmanager
    def saving_by_step(self) -> Iterator[None]:
        """Around a call of the graph, whose recorder saves each checkpoint with its step.

        What is left at the end is saved by the next read, or as the run completes.
        """
        self.known.has_recorder = True
        try:
            yield
        except Exception:
            self.unsaved.save()
            raise
        finally:
            self.known.has_recorder = False

    def save_checkpoint(self) -> None:
        """For an edge from the start, which runs before there is a step."""
        if self.unsaved.has_checkpoint:
            self.unsaved.save()

    def namespaces(self) -> set[str]:
        with self.turn.mutex:
            if self.known.namespaces is None:
                self.save_checkpoint()
                with self.database.session() as session:
                    found = session.execute(_NAMESPACES, self.thread)
                self.known.namespaces = {namespace for (namespace,) in found}
            return self.known.namespaces.copy()

    def delete_superseded(self, *, if_many: bool = False) -> None:
        """A short run keeps its few, which would cost more to delete than to store."""
        known = self.known
        is_short = known.step < FEW_CHECKPOINTS and not known.has_subgraph
        if known.written < (MANY_CHECKPOINTS if if_many else 1) or is_short:
            return
        self.unsaved.save()
        with self.turn.fence(), self.database.transaction(self.thread) as session:
            delete_superseded(session, self.thread)
            known.written = 0

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._load(config, running_graph())

    def _load(self, config: RunnableConfig, graph: Graph | None) -> CheckpointTuple | None:
        self.unsaved.save_before_reading(namespace_of(config))
        found = graphs.resume_own_checkpoint(self, config, graph)
        if found is None and self.known.namespaces != set():
            found = super().get_tuple(config)
        if graph:
            self.observer.on_load(config, graph, found.checkpoint if found else None)
        return found

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        self.known.rebuilt.update(channels)
        self.unsaved.save_before_reading(namespace_of(config))
        return super().get_delta_channel_history(config=config, channels=channels)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        self.unsaved.save_before_reading(
            (config or {}).get("configurable", {}).get("checkpoint_ns")
        )
        return iter([*super().list(config, **options)])  # so that it keeps no connection

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: Any, new_versions: Any
    ) -> RunnableConfig:
        marked = metadata | self.observer.marks_for(config, checkpoint) | graphs.mark_for(config)
        known, namespace = self.known, namespace_of(config)
        versions = checkpoint["channel_versions"]
        if counters := metadata.get(DELTA_COUNTERS):  # one that was never written has no history
            marked[HISTORY] = max(
                (counters[key][1] for key in counters.keys() & versions), default=0
            )
        # A deploy may make a delta channel a plain one, whose value is then in no row yet.
        new_versions = new_versions | {
            key: versions[key] for key in known.rebuilt & versions.keys()
        }
        with self.turn.mutex:
            stored = super().put(
                _without_sent_values(config), self._storable(checkpoint), marked, new_versions
            )
            known.note(namespace, metadata["step"])
            self.unsaved.has_checkpoint = True
            if namespace or not known.has_recorder:
                self.unsaved.save()
                self.delete_superseded(if_many=True)
        return stored

    def _storable(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        self._prepare_writes(config, writes, task_id, task_path)()

    def _prepare_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str
    ) -> Callable[[], None]:
        """The observer sees them now, before the checkpoint that follows them."""
        writes = self.observer.writes_to_store(config, writes, task_id)
        can_wait = self.known.has_recorder and self.observer.can_wait(config, writes, task_path)
        task, put_writes = (namespace_of(config), task_id), super().put_writes

        def store() -> None:
            with self.turn.mutex:
                if task in self.unsaved.tasks:  # one statement cannot write a row twice
                    self.unsaved.save()
                put_writes(config, writes, task_id, task_path)
                self.unsaved.tasks.add(task)
                if not can_wait:
                    self.unsaved.save()

        return store

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self._load, config, running_graph())

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await asyncio.to_thread(self.list, *args, **kwargs):
            yield found

    async def aget_delta_channel_history(self, **kwargs: Any) -> Any:
        return await asyncio.to_thread(self.get_delta_channel_history, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self._prepare_writes(config, writes, task_id, task_path))


class EmbeddedSaver(Saver, SqliteSaver):
    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[Any]:
        if transaction:
            yield self.unsaved
            return
        with self.database.session() as session:
            self.conn = cast(sqlite3.Connection, session.connection)
            with closing(self.conn.cursor()) as cursor:
                yield cursor


class ProductionSaver(Saver, PostgresSaver):
    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Iterator[Any]:
        if pipeline:  # which is how it asks to write
            yield self.unsaved
            return
        with self.database.session() as session:
            opened = cast(psycopg.Connection[Any], session.connection)
            with opened.cursor(binary=True, row_factory=dict_row) as cursor:
                yield cursor

    def _storable(self, checkpoint: Checkpoint) -> Checkpoint:
        """The saver would put text and numbers in a jsonb column, past the serializer."""
        stored = checkpoint.copy()
        stored["channel_values"] = {
            key: Blob(value) if is_inline(value) else value
            for key, value in checkpoint["channel_values"].items()
        }
        return stored


def saver_for(turn: Turn, serde: SerializerProtocol) -> Saver:
    return (ProductionSaver if connection.vendor == "postgresql" else EmbeddedSaver)(turn, serde)


def _without_sent_values(config: RunnableConfig) -> RunnableConfig:
    """LangGraph copies each plain value of these two into the metadata, which is not encrypted."""
    kept = config.copy()
    kept["configurable"] = {k: v for k, v in config["configurable"].items() if is_kept_in_clear(k)}
    kept["metadata"] = {k: v for k, v in config.get("metadata", {}).items() if is_kept_in_clear(k)}
    return kept
