"""Open a thread's checkpoints, under a lock that dies with the process holding it."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, cast
from uuid import UUID

import psycopg
from django.conf import settings
from django.db import connection
from filelock import FileLock, Timeout
from psycopg.rows import DictRow, dict_row

from agents.loading.manifest import ManifestError, list_agents
from agents.storage.eviction import in_worker
from agents.storage.savers import EmbeddedSaver, ProductionSaver, Saver
from agents.storage.serializer import serializer_for
from agents.storage.store import pooled_items
from agents.storage.store.database import Connection, StoreDatabase
from approvals.core import catalog

Postgres = psycopg.Connection[DictRow]

SILENCE_SECONDS = 30.0
_TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0)) AS taken"
_LIMIT_SILENCE = (
    "SELECT set_config('idle_session_timeout', %s, false), "
    "set_config('idle_in_transaction_session_timeout', %s, false)"
)


@contextmanager
def hold_thread(thread: UUID) -> Iterator[Saver | None]:
    """Yields None if another worker holds it."""
    hold = _hold_in_postgres if connection.vendor == "postgresql" else _hold_in_files
    with hold(thread) as saver:
        yield saver


@contextmanager
def open_store_database() -> Iterator[StoreDatabase]:
    """For work outside a run. It connects only if it is used."""

    def connect() -> Connection:
        if connection.vendor == "postgresql":
            return opened.enter_context(_postgres_connection())
        return opened.enter_context(_store_file())

    with ExitStack() as opened, closing(StoreDatabase(connect, serializer_for())) as database:
        yield database


@contextmanager
def open_checkpoint_database() -> Iterator[StoreDatabase]:
    with (
        _postgres_connection()
        if connection.vendor == "postgresql"
        else _checkpoints_file() as opened
    ):
        yield StoreDatabase(lambda: opened, serializer_for())


def set_up_checkpoints() -> None:
    """Create these tables and the store's. They commit apart from Django's migrations."""
    if connection.vendor != "postgresql":
        with _checkpoints_file() as checkpoints, _store_file() as store:
            EmbeddedSaver(checkpoints).setup()
            store.execute("PRAGMA journal_mode=WAL")
            _set_up_store(store)
        return
    with _postgres_connection() as postgres:
        # Polled, because CREATE INDEX CONCURRENTLY would wait for a blocked rival for ever.
        while not _try_lock(postgres, "checkpoint-setup"):
            time.sleep(0.1)
        ProductionSaver(postgres).setup()
        _set_up_store(postgres)


def _set_up_store(opened: Connection) -> None:
    database = StoreDatabase(lambda: opened, serializer_for())
    database.create_tables()
    pooled_items.take_over(database, _known_agents)


def _known_agents() -> Iterator[str]:
    yield from catalog.agent_names()
    with suppress(ManifestError):
        yield from list_agents()


def is_connected(saver: Saver) -> bool:
    return not isinstance(saver, ProductionSaver) or bool(saver.conn and not saver.conn.closed)


@contextmanager
def _hold_in_postgres(thread: UUID) -> Iterator[Saver | None]:
    postgres, is_held = _connect_and_lock(f"checkpoints:{thread}")
    with _kept_for_next_run(postgres):
        if not is_held:
            yield None
            return
        saver = ProductionSaver(postgres, serde=serializer_for())
        # They take turns on the one connection.
        saver.memories = StoreDatabase(lambda: postgres, saver.serde, saver.lock)
        with closing(saver.memories), nullcontext() if in_worker() else _heartbeat(saver):
            yield saver
        with saver.lock:  # a thread that the graph left behind must store nothing more
            saver.conn = cast(Any, None)
        postgres.execute("SELECT pg_advisory_unlock_all()")


def _connect_and_lock(name: str) -> tuple[Postgres, bool]:
    spares = _spare_connections(os.getpid())
    with suppress(IndexError):
        while postgres := spares.pop():
            try:
                return postgres, _try_lock(postgres, name)
            except psycopg.Error:  # PostgreSQL has restarted, or hung up on it
                postgres.close()
    postgres = _postgres_connection()
    return postgres, _try_lock(postgres, name)


@contextmanager
def _kept_for_next_run(postgres: Postgres) -> Iterator[None]:
    """The process keeps a connection, with its prepared statements, unless anything failed."""
    try:
        yield
    except BaseException:
        postgres.close()
        raise
    _spare_connections(os.getpid()).append(postgres)


@cache
def _spare_connections(pid: int) -> list[Postgres]:
    """For each process, so that forked workers never share a socket."""
    return []


@contextmanager
def _heartbeat(saver: ProductionSaver) -> Iterator[None]:
    """Workers evict only each other, so PostgreSQL itself hangs up on a frozen command."""
    postgres, done = cast(Postgres, saver.conn), threading.Event()
    limit = f"{SILENCE_SECONDS * 1000:.0f}"
    postgres.execute(_LIMIT_SILENCE, [limit, limit])

    def beat() -> None:
        with suppress(psycopg.Error):  # the worker finds out on its next write
            while not done.wait(SILENCE_SECONDS / 6):
                with saver.lock:
                    postgres.execute("SELECT 1")

    heart = threading.Thread(target=beat, name="hitl-heartbeat", daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()


@contextmanager
def _hold_in_files(thread: UUID) -> Iterator[Saver | None]:
    file = settings.HITL_DATA_DIR / "locks" / f"{thread}.lock"
    lock = FileLock(file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield None
        return
    try:
        with _checkpoints_file() as checkpoints, _store_file() as memories:
            saver = EmbeddedSaver(checkpoints, serde=serializer_for())
            with closing(StoreDatabase(lambda: memories, saver.serde)) as database:
                saver.memories, saver.is_setup = database, True
                yield saver
    finally:
        # Removed while still held: filelock refuses a lock on a file that has lost its name.
        with suppress(OSError):
            file.unlink()
        lock.release()


def _try_lock(postgres: Postgres, name: str) -> bool:
    row = postgres.execute(_TRY_LOCK, [name]).fetchone()
    return bool(row and row["taken"])


def _postgres_connection() -> Postgres:
    parameters: dict[str, Any] = connection.get_connection_params()
    for django_only in ("cursor_factory", "context", "prepare_threshold"):
        parameters.pop(django_only, None)
    return psycopg.connect(**parameters, autocommit=True, row_factory=dict_row)


def _checkpoints_file() -> closing[sqlite3.Connection]:
    file = settings.HITL_DATA_DIR / "checkpoints.sqlite3"
    return closing(sqlite3.connect(file, timeout=30, check_same_thread=False))


def _store_file() -> closing[sqlite3.Connection]:
    file = settings.HITL_DATA_DIR / "store.sqlite3"
    return closing(sqlite3.connect(file, timeout=30, check_same_thread=False, isolation_level=None))
