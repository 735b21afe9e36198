"""The store's tables, and one way to query them in SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg.rows import tuple_row

Connection = sqlite3.Connection | psycopg.Connection[Any]

# Times are seconds since the epoch. An item with no value marks a deleted starting item.
_TABLES = (
    """CREATE TABLE IF NOT EXISTS hitl_store_items (
        place text NOT NULL,
        namespace text COLLATE {bytewise} NOT NULL,
        key text NOT NULL,
        value_type text NOT NULL,
        value {bytes},
        created_at double precision NOT NULL,
        updated_at double precision NOT NULL,
        ttl_seconds double precision,
        expires_at double precision,
        fields text NOT NULL,
        embedded_by text NOT NULL,
        vectors {bytes},
        PRIMARY KEY (place, namespace, key)
    )""",
    """CREATE INDEX IF NOT EXISTS hitl_store_expiry ON hitl_store_items (expires_at)
        WHERE expires_at IS NOT NULL""",
    "CREATE TABLE IF NOT EXISTS hitl_store_places (place text PRIMARY KEY, shares text NOT NULL)",
    "CREATE TABLE IF NOT EXISTS hitl_store_pooled_agents (agent text PRIMARY KEY)",
)


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.is_sqlite = isinstance(connection, sqlite3.Connection)

    def execute(self, sql: str, *values: Any) -> list[Any]:
        if isinstance(self.connection, sqlite3.Connection):
            return self.connection.execute(sql, values).fetchall()
        with self.connection.cursor(row_factory=tuple_row, binary=True) as cursor:
            cursor.execute(sql.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []

    def has_table(self, name: str) -> bool:
        if self.is_sqlite:
            return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", name))
        return bool(self.execute("SELECT 1 WHERE to_regclass(?) IS NOT NULL", name))


class StoreDatabase:
    """Connects on first use. Pass the `lock` of whatever else uses the connection."""

    def __init__(
        self,
        connect: Callable[[], Connection],
        serde: SerializerProtocol,
        lock: AbstractContextManager[Any] | None = None,
    ) -> None:
        self.serde = serde
        self._connect, self._lock = connect, lock or threading.Lock()
        self._session: Session | None = None
        self._is_closed = False

    def close(self) -> None:
        """A thread that a graph left behind must not use the next run's connection."""
        with self._lock:
            self._is_closed = True

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("This store was for a run that has since paused or ended.")
            self._session = self._session or Session(self._connect())
            yield self._session

    @contextmanager
    def transaction(self, about: str) -> Iterator[Session]:
        """Transactions about the same thing take turns."""
        with self.session() as session:
            if isinstance(session.connection, sqlite3.Connection):
                with session.connection:
                    session.execute("BEGIN IMMEDIATE")
                    yield session
            else:
                with session.connection.transaction():
                    lock = "SELECT pg_advisory_xact_lock(hashtextextended(?, 0))::text"
                    session.execute(lock, f"store:{about}")
                    yield session

    def create_tables(self) -> None:
        with self.session() as session:
            bytewise, binary = ("BINARY", "blob") if session.is_sqlite else ('"C"', "bytea")
            for statement in _TABLES:
                session.execute(statement.format(bytewise=bytewise, bytes=binary))


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))
