import os
import sqlite3
import threading
import time
from functools import cache

from django.db.backends.sqlite3 import base

from hitl_site.backends.sharing import SharesConnections


class DatabaseWrapper(SharesConnections, base.DatabaseWrapper):
    is_writing = False

    def is_reusable(self, connection: sqlite3.Connection) -> bool:
        return not connection.in_transaction

    def _start_transaction_under_autocommit(self) -> None:
        """Left to SQLite, a writer tries ever more rarely, and a busy one would shut it out.

        So the threads of a process queue, and the first of them tries every millisecond.
        """
        seconds, opened = self.settings_dict["OPTIONS"]["timeout"], self.connection
        deadline = time.monotonic() + seconds
        self.is_writing = _writers(os.getpid()).acquire(timeout=seconds)
        with self.wrap_database_errors:
            opened.execute("PRAGMA busy_timeout = 1")
            try:
                while not _begin(opened, is_last_try=time.monotonic() > deadline):
                    pass
            finally:
                opened.execute(f"PRAGMA busy_timeout = {seconds * 1000}")

    def _set_autocommit(self, autocommit: bool) -> None:
        self._stop_writing()
        super()._set_autocommit(autocommit)  # type: ignore[misc]

    def _close(self) -> None:
        try:
            super()._close()
        finally:
            self._stop_writing()

    def _stop_writing(self) -> None:
        if self.is_writing:
            self.is_writing = False
            _writers(os.getpid()).release()

    def disable_constraint_checking(self) -> bool:
        """That is a setting of the connection, so a migration keeps its own until it ends."""
        self.let_go = self.keep_connection()
        return bool(super().disable_constraint_checking())

    def enable_constraint_checking(self) -> None:
        super().enable_constraint_checking()
        self.let_go()


def _begin(opened: sqlite3.Connection, *, is_last_try: bool) -> bool:
    try:
        # A deferred one would fail, rather than wait, when it starts to write beside another.
        opened.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if is_last_try or error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
    return opened.in_transaction


@cache
def _writers(pid: int) -> "threading.Lock":
    return threading.Lock()
