"""Find out which holders of runs have died or frozen, and free their runs.

In production a holder is alive while its heartbeat changes. Its silence is counted in the
observer's own beats, so clocks do not matter, and an outage of the database condemns nobody.
Embedded, all are on one machine, and a file lock tells at once.
"""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from filelock import FileLock, Timeout

from approvals.models import Heartbeat, Run

# A command beats from the process that runs the graph, where a busy tool can delay that.
PATIENCE_WITH_COMMANDS = 5
_NAME_PREFIX = "hitl-holder-"
# A frozen process keeps its row locks for as long as it keeps its connections.
_END_FROZEN_TRANSACTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND starts_with(application_name, %s) AND xact_start IS NOT NULL
        AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => %s)
        AND (application_name = ANY(%s::text[]) OR pid IN (
            SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
            WHERE wait_event_type = 'Lock'
        ))
"""

logger = logging.getLogger(__name__)


class Holder:
    """This process, as one that may hold runs. Make it before it starts any thread."""

    def __init__(self) -> None:
        self.id = uuid4()
        self._silences: dict[UUID, tuple[Any, int]] = {}  # the last beat, and how often it was seen
        self._lock = FileLock(_lock_file(self.id), thread_local=False)
        if settings.HITL_PRODUCTION:
            connection.close_pool()  # type: ignore[attr-defined]
            connection.settings_dict["OPTIONS"]["application_name"] = _name_of(self.id)

    def start(self) -> None:
        """Call after any fork, so that the lock ends with this process."""
        if not settings.HITL_PRODUCTION:
            self._lock.acquire()

    def stop(self) -> None:
        if self._lock.is_locked:
            _lock_file(self.id).unlink(missing_ok=True)
            self._lock.release()

    def free_runs_of_the_dead(self) -> None:
        """Call after each of its own beats that was stored."""
        found = held_runs().exclude(holder=self.id).values_list("holder", flat=True).distinct()
        others = list(filter(None, found))
        if settings.HITL_PRODUCTION:
            dead = self._silent_among(others)
            _end_frozen_transactions(dead)
        else:
            dead = [holder for holder in others if not _has_its_lock(holder)]
        for holder in dead:
            if freed := free(held_runs().filter(holder=holder)):
                logger.warning("%s has gone silent. Runs taken over: %s", _name_of(holder), freed)

    def forget_silences(self) -> None:
        """Call when its own beat could not be stored."""
        self._silences = {}

    def _silent_among(self, holders: Collection[UUID]) -> list[UUID]:
        beats, before, dead = Heartbeat.objects.in_bulk(holders), self._silences, []
        self._silences = {}
        for holder in holders:
            beat = beats.get(holder, Heartbeat())
            last, missed = before.get(holder, (None, -1))
            missed = missed + 1 if last == beat.alive_until else 0
            self._silences[holder] = beat.alive_until, missed
            patience = 1 if beat.is_worker else PATIENCE_WITH_COMMANDS
            dead += [holder] * (missed >= patience * settings.HITL_MISSED_BEATS)
        return dead


def held_runs() -> QuerySet[Run]:
    return Run.objects.filter(due_at__isnull=False, lease__gt=0, holder__isnull=False).order_by()


@transaction.atomic
def free(runs: QuerySet[Run]) -> int:
    """From now on their holder can write nothing. One that is locked waits for the next call."""
    unlocked = runs.select_for_update(no_key=True, skip_locked=True).values_list("pk", flat=True)
    return Run.objects.filter(pk__in=list(unlocked)).update(holder=None)


def _end_frozen_transactions(dead: Collection[UUID]) -> None:
    seconds = settings.HITL_MISSED_BEATS * settings.HITL_BEAT_SECONDS
    with connection.cursor() as cursor:
        cursor.execute(_END_FROZEN_TRANSACTIONS, [_NAME_PREFIX, seconds, [*map(_name_of, dead)]])


def _has_its_lock(holder: UUID) -> bool:
    try:
        with FileLock(_lock_file(holder), blocking=False):
            _lock_file(holder).unlink(missing_ok=True)
    except Timeout:
        return True
    return False


def _lock_file(holder: UUID) -> Path:
    return Path(settings.HITL_DATA_DIR, "locks", f"{holder}.lock")


def _name_of(holder: UUID) -> str:
    return f"{_NAME_PREFIX}{holder.hex}"
