"""A thread has a connection only for a transaction, or for one statement outside any.

Django would give each thread its own, and a worker has hundreds that mostly wait for a model.
Django's own pool serves only PostgreSQL, and lends a connection for a whole request.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorDebugWrapper, CursorWrapper

# A proxy may drop an idle connection without a word, and the next query would then hang.
LONGEST_IDLE_SECONDS = 5
LONGEST_WAIT_SECONDS = 60

if TYPE_CHECKING:
    _Wrapper = BaseDatabaseWrapper
else:
    _Wrapper = object


class Pool:
    def __init__(self) -> None:
        self.idle: deque[tuple[float, Any]] = deque()  # the last one used is on the right
        self.lock = threading.Lock()
        self.generation = 0  # one that was lent in an earlier generation is not taken back
        self.places: threading.Semaphore | None = None

    def limit(self, connections: int) -> None:
        self.places = threading.Semaphore(connections)

    def take(self, is_open: Callable[[Any], bool]) -> Any:
        """None if the caller has to connect. Either way it must call `give_back`."""
        if self.places and not self.places.acquire(timeout=LONGEST_WAIT_SECONDS):
            raise OperationalError(f"No connection came free in {LONGEST_WAIT_SECONDS} seconds.")
        self.close_idle(LONGEST_IDLE_SECONDS)
        while (connection := self._last_used()) and not is_open(connection):
            connection.close()
        return connection

    def give_back(self, connection: Any) -> None:
        """None in place of one that has been closed."""
        if connection is not None:
            self.idle.append((time.monotonic(), connection))
        if self.places:
            self.places.release()

    def close_idle(self, seconds: float = 0) -> None:
        with self.lock:
            while self.idle and self.idle[0][0] <= time.monotonic() - seconds:
                self.idle.popleft()[1].close()

    def _last_used(self) -> Any:
        with self.lock:
            return self.idle.pop()[1] if self.idle else None


@cache
def _pool(pid: int, *database: Any) -> Pool:
    """One for each process, so that a forked child never uses its parent's connections."""
    return Pool()


class _Cursor(CursorWrapper):
    when_closed: Callable[[], None] | None = None

    def close(self) -> None:
        try:
            self.cursor.close()
        finally:
            when_closed, self.when_closed = self.when_closed, None
            if when_closed:
                when_closed()


class _DebugCursor(_Cursor, CursorDebugWrapper):
    pass


class SharesConnections(_Wrapper):
    """For a `DatabaseWrapper`. Closing its connection gives that back."""

    uses = 0  # what needs the connection besides a transaction, such as an open cursor

    @property
    def shared(self) -> Pool:
        return _pool(os.getpid(), *(self.settings_dict[key] for key in ("NAME", "HOST", "PORT")))

    def is_reusable(self, connection: Any) -> bool:
        """Whether it is open, and in no transaction. This must send nothing."""
        raise NotImplementedError

    def connect(self) -> None:
        self.lent_by = self.shared
        self.generation = self.lent_by.generation
        self.connection, self.uses = self.lent_by.take(self.is_reusable), 1
        self.autocommit = True
        self.errors_occurred = self.needs_rollback = self.closed_in_transaction = False
        try:
            if self.connection is None:
                super().connect()
        except BaseException:
            self.close() if self.connection else self.lent_by.give_back(None)
            raise
        self.uses = 0

    def get_autocommit(self) -> bool:
        return self.connection is None or self.autocommit  # Django would connect to answer

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        let_go = self.keep_connection()
        try:
            super().set_autocommit(autocommit, *args, **kwargs)
        except Exception:
            self.close()
            raise
        let_go()

    def _cursor(self, name: str | None = None) -> Any:
        try:
            return super()._cursor(name)  # type: ignore[misc]
        except Exception:
            self._give_back_if_unused()
            raise

    def rollback(self) -> None:
        """A connection to a server that has become a replica works, and must still be replaced."""
        had_errors = self.errors_occurred
        super().rollback()
        self.errors_occurred = had_errors

    def make_cursor(self, cursor: Any) -> Any:
        return self._counted(_Cursor(cursor, self))

    def make_debug_cursor(self, cursor: Any) -> Any:
        return self._counted(_DebugCursor(cursor, self))

    def keep_connection(self) -> Callable[[], None]:
        """Until the function that this returns is called."""
        self.ensure_connection()
        self.uses += 1
        kept = self.connection

        def let_go() -> None:
            if self.connection is kept:
                self.uses -= 1
                self._give_back_if_unused()

        return let_go

    def close_pool(self) -> None:
        """Really close them, as before a fork. Django calls this before it drops a database."""
        self.close()
        self.shared.generation += 1
        self.shared.close_idle()

    def _counted(self, cursor: _Cursor) -> _Cursor:
        cursor.when_closed = self.keep_connection()
        return cursor

    def _give_back_if_unused(self) -> None:
        if self.autocommit and not (self.uses or self.in_atomic_block):
            self.close()

    def _close(self) -> None:
        is_doubtful = self.errors_occurred or self.in_atomic_block or self.uses
        is_current = self.generation == self.lent_by.generation
        if is_current and self.is_reusable(self.connection) and not is_doubtful:
            self.lent_by.give_back(self.connection)
            return
        try:
            with self.wrap_database_errors:
                self.connection.close()
        finally:
            self.lent_by.give_back(None)
