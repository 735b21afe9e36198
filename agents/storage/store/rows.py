"""Read and write the items of one store."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agents.storage.store.database import Session, StoreDatabase, placeholders

Namespace = tuple[str, ...]

_COLUMNS = (
    "place, namespace, key, value_type, value, created_at, updated_at, ttl_seconds, fields, "
    "embedded_by"
)
_NOT_EXPIRED = "(expires_at IS NULL OR expires_at > ?)"
_SAME_VERSION = "place = ? AND namespace = ? AND key = ? AND updated_at = ?"


@dataclass
class Row:
    place: str
    namespace: Namespace
    key: str
    value_type: str
    value: bytes | None  # None hides a starting item that was deleted
    created_at: float
    updated_at: float
    ttl_seconds: float | None = None
    fields: list[str] | Literal[False] | None = None  # the `index` that `put` was given
    embedded_by: str = ""
    vectors: bytes | None = None

    @property
    def address(self) -> tuple[Namespace, str]:
        return self.namespace, self.key

    @property
    def version(self) -> tuple[str, str, str, float]:
        return self.place, _path(self.namespace), _escaped(self.key), self.updated_at


class Rows:
    """Those filed under any of the places. Of two with one address, the later counts."""

    def __init__(self, database: StoreDatabase, places: Sequence[str]) -> None:
        self.database, self.places = database, places
        self._in_places = f"place IN ({placeholders(places)})"

    def get(self, namespace: Namespace, key: str) -> Row | None:
        found = self._select("namespace = ? AND key = ?", _path(namespace), _escaped(key))
        return found[0] if found else None

    def under(self, prefix: Namespace, *, with_vectors: bool = False) -> list[Row]:
        """The latest first."""
        return self._select("namespace >= ? AND namespace < ?", *_span(prefix), full=with_vectors)

    def latest_under(self, prefix: Namespace, count: int) -> list[Row]:
        """Leaves out the marks of deleted items."""
        if len(self.places) > 1:
            return [row for row in self.under(prefix) if row.value is not None][:count]
        condition = "namespace >= ? AND namespace < ? AND value IS NOT NULL"
        return self._select(condition, *_span(prefix), limit=count)

    def addresses(self) -> dict[tuple[Namespace, str], bool]:
        """Each with whether it holds an item."""
        sql = (
            "SELECT namespace, key, value IS NOT NULL FROM hitl_store_items "
            f"WHERE {self._in_places} AND {_NOT_EXPIRED} ORDER BY updated_at"
        )
        with self.database.session() as session:
            found = session.execute(sql, *self.places, time.time())
        return {(_namespace(path), _unescaped(key)): bool(held) for path, key, held in found}

    def replace(self, namespace: Namespace, key: str, row: Row | None) -> None:
        address = _path(namespace), _escaped(key)
        sql = (
            f"DELETE FROM hitl_store_items WHERE {self._in_places} AND namespace = ? AND key = ? "
            "RETURNING created_at, value IS NOT NULL, expires_at"
        )
        with self.database.transaction("".join(address)) as session:
            replaced = session.execute(sql, *self.places, *address)
            if row is None:
                return
            for created_at, held, expires_at in replaced:
                if held and (expires_at is None or expires_at > row.updated_at):
                    row.created_at = min(row.created_at, created_at)
            ttl = row.ttl_seconds
            insert(session, row, None if ttl is None else row.updated_at + ttl)

    def renew(self, rows: Iterable[Row]) -> None:
        sql = f"UPDATE hitl_store_items SET expires_at = ? WHERE {_SAME_VERSION}"
        if lives := [(row, row.ttl_seconds) for row in rows if row.ttl_seconds]:
            with self.database.transaction("expiry") as session:
                for row, seconds in lives:
                    session.execute(sql, time.time() + seconds, *row.version)

    def save_vectors(self, rows: Iterable[Row]) -> None:
        sql = f"UPDATE hitl_store_items SET embedded_by = ?, vectors = ? WHERE {_SAME_VERSION}"
        with self.database.transaction("vectors") as session:
            for row in rows:
                session.execute(sql, row.embedded_by, row.vectors, *row.version)

    def _select(
        self, condition: str, *values: Any, full: bool = False, limit: int = 2**62
    ) -> list[Row]:
        sql = (
            f"SELECT {_COLUMNS}, {'vectors' if full else 'NULL'} FROM hitl_store_items "
            f"WHERE {self._in_places} AND {condition} AND {_NOT_EXPIRED} "
            "ORDER BY updated_at DESC, namespace, key LIMIT ?"
        )
        with self.database.session() as session:
            found = session.execute(sql, *self.places, *values, time.time(), min(limit, 2**62))
        latest: dict[tuple[Namespace, str], Row] = {}
        for place, path, key, kind, value, created, updated, ttl, fields, *embedding in found:
            stored = (kind, value, created, updated, ttl, json.loads(fields))
            row = Row(place, _namespace(path), _unescaped(key), *stored, *embedding)
            latest.setdefault(row.address, row)
        return list(latest.values())


def insert(session: Session, row: Row, expires_at: float | None) -> None:
    values = (
        *(row.place, _path(row.namespace), _escaped(row.key), row.value_type, row.value),
        *(row.created_at, row.updated_at, row.ttl_seconds, json.dumps(row.fields)),
        *(row.embedded_by, row.vectors, expires_at),
    )
    session.execute(
        f"INSERT INTO hitl_store_items ({_COLUMNS}, vectors, expires_at) "
        f"VALUES ({placeholders(values)})",
        *values,
    )


def _path(namespace: Namespace) -> str:
    """LangGraph allows no period in a label."""
    return "." + "".join(f"{_escaped(label)}." for label in namespace)


def _span(prefix: Namespace) -> tuple[str, str]:
    """A slash is the character after a period."""
    return _path(prefix), _path(prefix).removesuffix(".") + "/"


def _namespace(path: str) -> Namespace:
    return tuple(map(_unescaped, path.split(".")[1:-1]))


def _escaped(text: str) -> str:
    """PostgreSQL refuses NUL, and both databases refuse a lone surrogate."""
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


def _unescaped(text: str) -> str:
    return str(json.loads(f'"{text}"')) if "\\" in text else text
