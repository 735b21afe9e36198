"""LangGraph's official savers, made to encrypt, to serve async graphs and to take any value."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from agents.internals import graphs
from agents.internals.graphs import Graph, running_graph
from agents.storage.observer import CheckpointObserver, Writes
from agents.storage.serializer import Blob, is_inline, is_kept_in_clear
from agents.storage.store.database import StoreDatabase

_NAMESPACES = "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = %s"


class Saver(BaseCheckpointSaver[str]):
    """One connection serves sync and async graphs, and it is the one that holds the lock."""

    memories: StoreDatabase
    observer: CheckpointObserver

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._load(config, running_graph())

    def _load(self, config: RunnableConfig, graph: Graph | None) -> CheckpointTuple | None:
        found = graphs.resume_own_checkpoint(self, config, graph) or super().get_tuple(config)
        if graph:
            self.observer.on_load(config, graph, found.checkpoint if found else None)
        return found

    def namespaces(self, thread_id: str) -> list[str]:
        raise NotImplementedError

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: Any, new_versions: Any
    ) -> RunnableConfig:
        marked = metadata | self.observer.marks_for(config, checkpoint) | graphs.mark_for(config)
        return super().put(
            _without_sent_values(config), self._storable(checkpoint), marked, new_versions
        )

    def _storable(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        writes = self.observer.writes_to_store(config, writes, task_id)
        super().put_writes(config, writes, task_id, task_path)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self._load, config, running_graph())

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await asyncio.to_thread(lambda: list(self.list(*args, **kwargs))):
            yield found

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)


class EmbeddedSaver(Saver, SqliteSaver):
    def namespaces(self, thread_id: str) -> list[str]:
        with self.cursor(transaction=False) as cursor:
            return [row[0] for row in cursor.execute(_NAMESPACES % "?", [thread_id])]


class ProductionSaver(Saver, PostgresSaver):
    def namespaces(self, thread_id: str) -> list[str]:
        with self._cursor() as cursor:
            return [row["checkpoint_ns"] for row in cursor.execute(_NAMESPACES, [thread_id])]

    def _storable(self, checkpoint: Checkpoint) -> Checkpoint:
        """The saver would put text and numbers in a jsonb column, past the serializer."""
        stored = checkpoint.copy()
        stored["channel_values"] = {
            key: Blob(value) if is_inline(value) else value
            for key, value in checkpoint["channel_values"].items()
        }
        return stored


def _without_sent_values(config: RunnableConfig) -> RunnableConfig:
    """LangGraph copies each plain value of these two into the metadata, which is not encrypted."""
    kept = config.copy()
    kept["configurable"] = {k: v for k, v in config["configurable"].items() if is_kept_in_clear(k)}
    kept["metadata"] = {k: v for k, v in config.get("metadata", {}).items() if is_kept_in_clear(k)}
    return kept
