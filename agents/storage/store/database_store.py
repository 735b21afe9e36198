"""LangGraph's store operations, on stored rows and the starting items beneath them."""

import asyncio
import copy
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
from django.utils.functional import cached_property
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)
from langgraph.store.memory import InMemoryStore

from agents.storage.store.database import StoreDatabase
from agents.storage.store.filters import matches, namespace_matches
from agents.storage.store.index import Index, Loop, similarity
from agents.storage.store.places import Places
from agents.storage.store.rows import Namespace, Row, Rows
from agents.storage.store.starting_items import StartingItems

Found = Row | Item


class DatabaseStore(BaseStore):
    supports_ttl = True

    def __init__(
        self,
        database: StoreDatabase,
        places: Places,
        index: Index | None,
        ttl: TTLConfig,
        in_memory: InMemoryStore | None = None,
    ) -> None:
        self.database, self.ttl_config = database, ttl
        self._places, self._index, self._starting = places, index, StartingItems(in_memory)
        # LangGraph's stores have this, and graphs read it to learn whether they can search.
        self.index_config = {"dims": index.dims, "fields": index.fields} if index else None

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.database, self._places.to_read(self.database))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._batch(list(ops), None)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self._batch, list(ops), asyncio.get_running_loop())

    def _batch(self, ops: list[Op], loop: Loop) -> list[Result]:
        """As in LangGraph's stores, a batch's reads do not see its writes."""
        for op in ops:
            validate_op_namespace(op)
            _check_numbers(op)
        results = [None if isinstance(op, PutOp) else self._read(op, loop) for op in ops]
        self._write([op for op in ops if isinstance(op, PutOp)], loop)
        return results

    def _read(self, op: GetOp | SearchOp | ListNamespacesOp, loop: Loop) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        return self._search(op, loop) if isinstance(op, SearchOp) else self._namespaces(op)

    def _get(self, op: GetOp) -> Item | None:
        found = self._rows.get(op.namespace, op.key) or self._starting.get(op.namespace, op.key)
        if found is None or found.value is None:
            return None
        if op.refresh_ttl and isinstance(found, Row):
            self._rows.renew([found])
        return Item(**self._item_fields(found))

    def _search(self, op: SearchOp, loop: Loop) -> list[SearchItem]:
        rows, starting = self._candidates(op)
        if op.filter:
            rows = [row for row in rows if matches(self._value(row), op.filter)]
            starting = [item for item in starting if matches(item.value, op.filter)]
        found: list[Found] = [*rows, *starting]
        scored = zip(found, self._scores(op.query, rows, starting, loop), strict=True)
        ranked = sorted(scored, key=lambda pair: np.inf if pair[1] is None else -pair[1])
        page = ranked[op.offset : op.offset + op.limit]
        if op.refresh_ttl:
            self._rows.renew(row for row, _ in page if isinstance(row, Row))
        return [SearchItem(**self._item_fields(item), score=score) for item, score in page]

    def _candidates(self, op: SearchOp) -> tuple[list[Row], list[Item]]:
        starting, ranks = self._starting.under(op.namespace_prefix), bool(op.query and self._index)
        if not (starting or ranks or op.filter):
            return self._rows.latest_under(op.namespace_prefix, op.offset + op.limit), []
        rows = self._rows.under(op.namespace_prefix, with_vectors=ranks)
        stored = {row.address for row in rows}
        return (
            [row for row in rows if row.value is not None],
            [item for item in starting if (item.namespace, item.key) not in stored],
        )

    def _scores(
        self, query: str | None, rows: list[Row], starting: list[Item], loop: Loop
    ) -> list[float | None]:
        if not (query and self._index and (rows or starting)):
            return [None] * (len(rows) + len(starting))
        # Stored before there was an index, or under another.
        if stale := [row for row in rows if row.embedded_by != self._index.signature]:
            self._embed(stale, loop)
            self._rows.save_vectors(stale)
        vectors = [np.frombuffer(row.vectors or b"", "<f4") for row in rows]
        vectors += self._starting.vectors_of(starting, self._index, loop)
        wanted = self._index.embed_query(query, loop)
        return [similarity(wanted, of_item) for of_item in vectors]

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        starting = {(item.namespace, item.key): True for item in self._starting.under(())}
        holds_item = starting | self._rows.addresses()
        wanted = {
            namespace[: op.max_depth]
            for namespace in {namespace for (namespace, _), held in holds_item.items() if held}
            if all(namespace_matches(namespace, c) for c in op.match_conditions or ())
        }
        return sorted(wanted)[op.offset : op.offset + op.limit]

    def _write(self, ops: list[PutOp], loop: Loop) -> None:
        rows = [self._row_for(op) for op in ops]
        self._embed([row for row in rows if row.value is not None], loop)
        for row in rows:
            is_needed = row.value is not None or self._starting.get(*row.address)
            self._rows.replace(*row.address, row if is_needed else None)

    def _row_for(self, op: PutOp) -> Row:
        now, place = time.time(), self._places.own
        if op.value is None:
            return Row(place, op.namespace, op.key, "", None, now, now)
        value = dict(op.value) if isinstance(op.value, Mapping) else op.value
        kind, stored = self.database.serde.dumps_typed(value)
        ttl = None if op.ttl is None else op.ttl * 60
        return Row(place, op.namespace, op.key, kind, stored, now, now, ttl, op.index)

    def _embed(self, rows: list[Row], loop: Loop) -> None:
        if index := self._index:
            texts = [index.texts_of(self._value(row), row.fields) for row in rows]
            for row, vectors in zip(rows, index.embed_items(texts, loop), strict=True):
                row.embedded_by, row.vectors = index.signature, vectors.astype("<f4").tobytes()

    def _value(self, row: Row) -> Any:
        return self.database.serde.loads_typed((row.value_type, row.value or b""))

    def _item_fields(self, found: Found) -> dict[str, Any]:
        if isinstance(found, Item):  # a copy, so that one run cannot change it for the next
            value, created, updated = copy.deepcopy(found.value), found.created_at, found.updated_at
        else:
            value, times = self._value(found), (found.created_at, found.updated_at)
            created, updated = (datetime.fromtimestamp(seconds, UTC) for seconds in times)
        address = {"namespace": found.namespace, "key": found.key}
        return address | {"value": value, "created_at": created, "updated_at": updated}


def _check_numbers(op: Op) -> None:
    if isinstance(op, PutOp) and not isinstance(op.ttl, int | float | None):
        raise TypeError(f"ttl is a number of minutes, not a {type(op.ttl).__name__}.")
    if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
        raise ValueError("limit and offset cannot be negative.")
