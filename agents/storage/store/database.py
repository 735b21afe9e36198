"""The store's tables, and one way to query them in SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
from django.db import transaction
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
    """`borrow` lends a connection. In a run, `fence` is a transaction under its lease."""

    def __init__(
        self, borrow: Callable[[], AbstractContextManager[Connection]], serde: SerializerProtocol
    ) -> None:
        self.serde, self._borrow = serde, borrow
        self.fence: Callable[[], AbstractContextManager[None]] = nullcontext

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._borrow() as connection:
            yield Session(connection)

    @contextmanager
    def transaction(self, about: str) -> Iterator[Session]:
        """Transactions about the same thing take turns."""
        with self.fence(), self.session() as session:
            if isinstance(session.connection, sqlite3.Connection):
                with session.connection:
                    session.execute("BEGIN IMMEDIATE")
                    yield session
            else:
                with transaction.atomic(savepoint=False):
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
