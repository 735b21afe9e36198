"""Where LangGraph's tables and the store's are: beside the site's, or in two SQLite files."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from django.conf import settings
from django.db import connection
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from agents.loading.manifest import ManifestError, list_agents
from agents.storage.serializer import serializer_for
from agents.storage.store import pooled_items
from agents.storage.store.database import Connection, StoreDatabase
from approvals.core import catalog
from approvals.core.locks import only_process
from approvals.sql.compiled import prepared_statements


def store_database() -> StoreDatabase:
    return StoreDatabase(partial(_borrow, "store"), serializer_for())


def checkpoint_database() -> StoreDatabase:
    return StoreDatabase(partial(_borrow, "checkpoints"), serializer_for())


def set_up_checkpoints() -> None:
    """Create these tables and the store's. They commit apart from Django's migrations."""
    store = store_database()
    with only_process("checkpoint-setup", wait=True):
        with _borrow("checkpoints") as opened:
            is_sqlite = isinstance(opened, sqlite3.Connection)
            (SqliteSaver if is_sqlite else PostgresSaver)(opened).setup()  # type: ignore[arg-type]
        if is_sqlite:
            with store.session() as session:
                session.execute("PRAGMA journal_mode=WAL")
        store.create_tables()
        pooled_items.take_over(store, _known_agents)


def close_all() -> None:
    """At the end, when SQLite folds its log into the file, and before a fork.

    SQLite loses track of its locks in a child that inherits an open file.
    """
    connection.close_pool()  # type: ignore[attr-defined]
    with _opening:
        while _files(os.getpid()):
            _, (opened, _) = _files(os.getpid()).popitem()
            opened.close()


def _known_agents() -> Iterator[str]:
    yield from catalog.agent_names()
    with suppress(ManifestError):
        yield from list_agents()


@contextmanager
def _borrow(name: str) -> Iterator[Connection]:
    if connection.vendor == "postgresql":
        # The cursor keeps the connection from going back meanwhile.
        with prepared_statements(), connection.cursor(), connection.wrap_database_errors:
            yield connection.connection
        return
    opened, lock = _open(settings.HITL_DATA_DIR / f"{name}.sqlite3")
    with lock, connection.wrap_database_errors:
        yield opened


_opening = threading.Lock()


def _open(file: Path) -> tuple[sqlite3.Connection, AbstractContextManager[object]]:
    """The threads of a process take turns on one connection."""
    with _opening:
        files = _files(os.getpid())
        if file not in files:
            opened = sqlite3.connect(file, 30, check_same_thread=False, isolation_level=None)
            files[file] = opened, threading.RLock()
        return files[file]


@cache
def _files(pid: int) -> dict[Path, tuple[sqlite3.Connection, AbstractContextManager[object]]]:
    return {}
