"""Give each InMemoryStore of a run's graph a store that outlives the process."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import cast

from langgraph.store.base import BaseStore, Op, Result, TTLConfig
from langgraph.store.memory import InMemoryStore

from agents.internals.graphs import Graph
from agents.loading.graphs import Factory
from agents.loading.inspection import stores_in
from agents.loading.manifest import AgentEntry
from agents.storage.store.database import StoreDatabase
from agents.storage.store.database_store import DatabaseStore
from agents.storage.store.index import index_of_project, index_of_store
from agents.storage.store.places import SHARED, Places, place_of
from approvals.values.context_variables import set_to

_in_use: ContextVar["RunStores | None"] = ContextVar("hitl_stores", default=None)


class RunStores:
    """`project` gives every agent's graph by name, to find those with the same store object."""

    def __init__(
        self,
        database: StoreDatabase,
        entry: AgentEntry,
        project: Callable[[], Mapping[str, Graph]],
        factory: Factory | None = None,
    ) -> None:
        self._factory = factory
        self._database, self._agent, self._project = database, entry.name, project
        self._index = index_of_project(entry)
        self._ttl = cast(TTLConfig, entry.store.ttl.model_dump())
        self.shared = DatabaseStore(database, SHARED, self._index, self._ttl)
        self._lasting: dict[BaseStore, DatabaseStore] = {}

    def in_use(self) -> AbstractContextManager[None]:
        return set_to(_in_use, self)

    def store_for(self, graph: Graph) -> BaseStore:
        """Also prepares the stores of its subgraphs."""
        for path, own in _in_memory_stores(graph).items():
            if own not in self._lasting:
                places, index = self._places(graph, path), index_of_store(own) or self._index
                self._lasting[own] = DatabaseStore(self._database, places, index, self._ttl, own)
                own.__class__ = _ForwardingInMemoryStore
        if graph.store is None or graph.store is SHARED_STORE:
            return self.shared
        return self._lasting.get(graph.store, graph.store)

    def _places(self, graph: Graph, path: str) -> Places:
        own = stores_in(graph)[path]
        loaded, holders, pooled = set(), set(), set()
        for agent, of_agent in [(self._agent, graph), *self._project().items()]:
            for at, store in _in_memory_stores(of_agent).items():
                loaded.add(place_of(agent, at))
                if store is own:
                    holders.add(place_of(agent, at))
                    pooled |= {agent} if _was_pooled(of_agent.store) else set()
        if self._factory and (key := self._factory.key_of(own)) is not None:
            # Other runs have other objects at this path, whose items must stay apart.
            holders.remove(place_of(self._agent, path))
            path = f"{path}[{key}]"
            holders.add(place_of(self._agent, path))
        return Places(place_of(self._agent, path), holders, loaded, pooled)


def unnamed_stores(made: Graph, loaded: Graph, factory: Factory) -> set[InMemoryStore]:
    """Those of one run's graph that nothing tells apart from another run's."""
    stores = set(_in_memory_stores(made).values()) - set(_in_memory_stores(loaded).values())
    return {store for store in stores if factory.key_of(store) is None}


def _in_memory_stores(graph: Graph) -> dict[str, InMemoryStore]:
    return {
        path: cast(InMemoryStore, store)
        for path, store in stores_in(graph).items()
        if type(store) in (InMemoryStore, _ForwardingInMemoryStore)
    }


def _was_pooled(outermost: BaseStore | None) -> bool:
    """Release 0.1 left a graph its own store if that had an index."""
    return not getattr(outermost, "index_config", None)


def _lasting(own: BaseStore | None) -> DatabaseStore | None:
    stores = _in_use.get()
    return stores._lasting.get(own) if stores and isinstance(own, InMemoryStore) else None


class _ForwardingInMemoryStore(InMemoryStore):
    """A node that uses the object itself sees the same items as one that uses `runtime.store`."""

    __slots__ = ()

    @property
    def supports_ttl(self) -> bool:  # type: ignore[override]
        return _lasting(self) is not None

    @property
    def ttl_config(self) -> TTLConfig | None:  # type: ignore[override]
        return lasting.ttl_config if (lasting := _lasting(self)) else None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        lasting = _lasting(self)
        return lasting.batch(ops) if lasting else super().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        lasting = _lasting(self)
        return await (lasting.abatch(ops) if lasting else super().abatch(ops))


class _SharedStore(BaseStore):
    """What a factory is given. It may keep it, though each run has its own connection."""

    supports_ttl = True

    @property
    def ttl_config(self) -> TTLConfig | None:  # type: ignore[override]
        return self._current().ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._current().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._current().abatch(ops)

    def _current(self) -> DatabaseStore:
        if (stores := _in_use.get()) is None:
            raise RuntimeError("A factory's runtime.store works only in the factory or in a run.")
        return stores.shared


SHARED_STORE = _SharedStore()
