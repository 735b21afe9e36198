"""Give graphs a LangGraph store that outlives the process."""

import asyncio
import threading
from collections.abc import Iterable
from weakref import WeakSet

from langgraph.store.base import BaseStore, Op, Result
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

_MOST_STARTING_ITEMS = 100_000
_copied: WeakSet[BaseStore] = WeakSet()
_copying = threading.Lock()


class EmbeddedStore(SqliteStore):
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)


def lasting_store(own: BaseStore | None, ours: BaseStore) -> BaseStore:
    """Ours, unless the graph brings a store that lasts or that searches by meaning."""
    if own is None:
        return ours
    if type(own) is not InMemoryStore or own.index_config:
        return own
    with _copying:
        if own not in _copied:
            for item in own.search((), limit=_MOST_STARTING_ITEMS):
                if ours.get(item.namespace, item.key) is None:
                    ours.put(item.namespace, item.key, item.value)
            _copied.add(own)
    return ours
