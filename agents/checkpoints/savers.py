"""LangGraph's official savers, made to serve async graphs and to take any value."""

import asyncio
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointTuple
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import BaseStore

from agents.checkpoints import callers
from agents.checkpoints.running import running_graph
from agents.checkpoints.watch import Watch, Writes
from agents.loading.graphs import Graph
from approvals.values.text import storable

_NAMESPACES = "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = %s"


@dataclass(frozen=True)
class _Blob:
    """Makes the Postgres saver store a plain value as bytes rather than inside jsonb."""

    value: Any


class Serializer(JsonPlusSerializer):
    def __init__(self) -> None:
        # Strict: a checkpoint can construct only the types that its graph declares.
        super().__init__(allowed_msgpack_modules=None)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return super().dumps_typed(obj.value if isinstance(obj, _Blob) else obj)


class Saver(BaseCheckpointSaver[str]):
    """One connection serves sync and async graphs, and it is the one that holds the lock."""

    store: BaseStore
    watch: Watch

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._load(config, running_graph())

    def _load(self, config: RunnableConfig, graph: Graph | None) -> CheckpointTuple | None:
        found = callers.resume_own_checkpoint(self, config, graph) or super().get_tuple(config)
        if graph:
            self.watch.on_load(config, graph, found.checkpoint if found else None)
        return found

    def namespaces(self, thread_id: str) -> list[str]:
        raise NotImplementedError

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: Any, new_versions: Any
    ) -> RunnableConfig:
        marked = metadata | self.watch.marks_for(config, checkpoint) | callers.mark_for(config)
        return super().put(config, self._storable(checkpoint), marked, new_versions)

    def _storable(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        writes = self.watch.writes_to_store(config, writes, task_id)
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
        safe = checkpoint.copy()
        safe["channel_values"] = {
            key: value if _survives_jsonb(value) else _Blob(value)
            for key, value in checkpoint["channel_values"].items()
        }
        return safe


def _survives_jsonb(value: Any) -> bool:
    if isinstance(value, float):
        return type(value) is float and math.isfinite(value) and abs(value) < 1e16
    if isinstance(value, str):
        return type(value) is str and storable(value) == value
    # An IntEnum would come back as an int.
    return type(value) in (int, bool) or not isinstance(value, int)
