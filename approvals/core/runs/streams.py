"""Carry what a graph streams to any web process, through the database.

A graph never waits for this, or for a reader. If events are lost, readers go on from its steps.
"""

import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

from django.db import Error
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from approvals.core.locks import Lease
from approvals.models import Run, RunStatus, StreamBatch
from approvals.sql import writes
from approvals.sql.compiled import compiled_once

KEPT_FOR = timedelta(minutes=10)
MOST_BYTES_A_TURN = 64 * 2**20
BYTES_A_BATCH, BATCHES_AT_ONCE = 64 * 1024, 20  # which is all that a reader holds
DELETED_AT_ONCE = 5_000
REST_PER_WRITE = 3  # times as long as the write took, which leaves the database to the runs
A_MOMENT_SECONDS = 0.02
# The modes of the event that opens a turn's stream, and of the one that ends it if none was lost.
SECRET_NAMES, LAST = "secret_names", "last"

Batch = tuple[int, str, int]  # its first event's number, its lines, and its run's secret count
logger = logging.getLogger(__name__)


class Event(NamedTuple):
    mode: str
    namespace: str = ""  # of the subgraph that it comes from
    data: Any = None


class StreamWriter:
    """For one turn. Any thread may add to it."""

    def __init__(self, lease: Lease) -> None:
        self.lease, self.sender = lease, _sender(os.getpid())
        self.steps = 0  # that the run has stored
        self.opening = Event(SECRET_NAMES, data=[])  # written only if another follows
        self.has_stopped = False
        self._lines: list[tuple[tuple[int, int], str]] = []  # those with one key share a batch
        self._taken = self._bytes = 0

    def add(self, event: Event, *, may_wait: bool = False) -> None:
        """One that may wait a moment then shares its write with the token that follows it."""
        line = json.dumps(event, separators=(",", ":"))
        with self.sender.changed:
            if not self._bytes:
                self._lines.append(((self.steps, 0), json.dumps(self.opening)))
            self._bytes += len(line)
            self.has_stopped |= self._bytes > MOST_BYTES_A_TURN
            if not self.has_stopped:
                self._lines.append(((self.steps, self._bytes // BYTES_A_BATCH), line))
                self.sender.unsent.add(self)
                self.sender.is_urgent |= not may_wait
                self.sender.changed.notify()

    def close(self) -> None:
        """Call before the turn ends, since a reader that sees its end reads no further."""
        if self._bytes:
            self.add(Event(LAST))
            self.has_stopped = True
            self.sender.send()

    def take_batches(self) -> Iterator[StreamBatch]:
        taken, self._lines = self._lines, []
        for (steps, _), group in groupby(taken, itemgetter(0)):
            lines = [line for _, line in group]
            place = {"lease": self.lease.number, "first": self._taken, "steps": steps}
            yield StreamBatch(run_id=self.lease.run_id, events="\n".join(lines), **place)
            self._taken += len(lines)


class _Sender:
    """One statement writes what all the runs of a process have streamed since the last."""

    def __init__(self) -> None:
        self.changed, self._sending = threading.Condition(), threading.Lock()
        self.unsent: set[StreamWriter] = set()
        self.is_urgent = False
        threading.Thread(target=self._keep_sending, name="hitl-streams", daemon=True).start()

    def send(self) -> None:
        with self._sending:
            with self.changed:
                writers, self.unsent, self.is_urgent = self.unsent, set(), False
                batches = [batch for writer in writers for batch in writer.take_batches()]
            try:
                writes.insert(*batches)
            except Error as error:
                logger.warning("Streams are cut short, and their runs go on: %s", error)
                for writer in writers:
                    writer.has_stopped = True

    def _keep_sending(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.unsent)
                self.changed.wait_for(lambda: self.is_urgent, A_MOMENT_SECONDS)
            began = time.monotonic()
            self.send()
            time.sleep(min(REST_PER_WRITE * (time.monotonic() - began), 0.25))


@cache
def _sender(pid: int) -> _Sender:
    return _Sender()


def events_in(lines: str) -> list[Event]:
    return [Event(*json.loads(line)) for line in lines.split("\n")]


@compiled_once
def batches_from(run_id: UUID, lease: int, first: int) -> QuerySet[StreamBatch, Batch]:
    batches = StreamBatch.objects.filter(run=run_id, lease=lease, first__gte=first)
    in_order = batches.order_by("first").values_list("first", "events", "run__secret_count")
    return in_order[:BATCHES_AT_ONCE]


def delete_old_streams() -> None:
    """A turn that is still at work keeps its beginning, which later events are read against."""
    at_work = Run.objects.filter(
        pk=OuterRef("run"), lease=OuterRef("lease"), status=RunStatus.RUNNING
    )
    old = StreamBatch.objects.filter(~Exists(at_work), created_at__lt=timezone.now() - KEPT_FOR)
    if ids := list(old.values_list("pk", flat=True)[:DELETED_AT_ONCE]):
        StreamBatch.objects.filter(pk__in=ids).delete()
