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

from approvals.values.text import storable

Saver = BaseCheckpointSaver[str]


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


class _AsyncThroughThreads(Saver):
    """One connection serves both kinds of graph, and it is the one that holds the lock."""

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await asyncio.to_thread(lambda: list(self.list(*args, **kwargs))):
            yield found

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await asyncio.to_thread(self.put, *args, **kwargs)

    async def aput_writes(
        self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)


class EmbeddedSaver(_AsyncThroughThreads, SqliteSaver):
    pass


class ProductionSaver(_AsyncThroughThreads, PostgresSaver):
    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, *args: Any, **kwargs: Any
    ) -> RunnableConfig:
        safe = checkpoint.copy()
        safe["channel_values"] = {
            key: value if _survives_jsonb(value) else _Blob(value)
            for key, value in checkpoint["channel_values"].items()
        }
        return super().put(config, safe, *args, **kwargs)


def _survives_jsonb(value: Any) -> bool:
    if isinstance(value, float):
        return type(value) is float and math.isfinite(value) and abs(value) < 1e16
    if isinstance(value, str):
        return type(value) is str and storable(value) == value
    return type(value) in (int, bool) or not isinstance(
        value, int
    )  # an IntEnum would come back int
