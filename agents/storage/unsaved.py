"""Rows that a saver has made, until they can be written together under the run's lease.

LangGraph writes each task's output and each checkpoint with a commit of its own. Here a step's
output, the checkpoint after it and the step for the pages take one, before the next node starts.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from agents.storage.databases import checkpoint_database
from approvals.core.locks import LockedRun
from approvals.core.runs.leases import Turn
from approvals.sql import writes
from approvals.sql.writes import MOST_ROWS, Write

_INSERT = re.compile(r"(.*?INTO (\w+).*?VALUES )(\(.*?\))(.*?);?\s*", re.DOTALL)


class UnsavedRows:
    """Stands in for the cursor with which LangGraph's savers write."""

    def __init__(self, turn: Turn, *, is_sqlite: bool) -> None:
        self.turn, self.is_sqlite = turn, is_sqlite
        self.rows: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)  # by statement
        # Those whose writes are among the rows, with their namespaces.
        self.tasks: set[tuple[str, str]] = set()
        self.has_checkpoint = False

    def execute(self, sql: str, row: Sequence[Any]) -> None:
        self.rows[sql].append(row)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.rows[sql] += rows

    def save(self) -> None:
        if self.rows:
            with self.saved_with_writes():
                pass

    def save_before_reading(self, namespace: str | None) -> None:
        """None stands for all."""
        with self.turn.mutex:
            if self.has_checkpoint or any(namespace in (None, at) for at, _ in self.tasks):
                self.save()

    @contextmanager
    def saved_with_writes(self) -> Iterator[None]:
        with self.turn.mutex:
            with self.turn.writing():
                self._write()
                yield
            self._forget()

    @contextmanager
    def saved_with_lock(self) -> Iterator[LockedRun]:
        with self.turn.mutex:
            with self.turn.locked() as run:
                self._write()
                yield run
            self._forget()

    def _write(self) -> None:
        if not self.is_sqlite:
            writes.add(*(w for sql, rows in self.rows.items() for w in _statements(sql, rows)))
        elif self.rows:  # in another file, while the site's own is locked against a takeover
            with checkpoint_database().transaction("") as session:
                for sql, rows in self.rows.items():
                    session.connection.cursor().executemany(sql, rows)

    def _forget(self) -> None:
        self.rows.clear()
        self.tasks.clear()
        self.has_checkpoint = False


def _statements(sql: str, rows: list[Sequence[Any]]) -> Iterator[Write]:
    """An INSERT of one row, made to take many."""
    parts = _INSERT.fullmatch(sql)
    assert parts
    start, table, slots, end = parts.groups()
    for first in range(0, len(rows), MOST_ROWS):
        some = rows[first : first + MOST_ROWS]
        values = [value for row in some for value in row]
        yield Write(table, f"{start}{', '.join([slots] * len(some))}{end}", values)
