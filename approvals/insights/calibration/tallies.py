"""Keep daily counts of the past, so that a page has only the last few minutes to count.

The sweep writes them. No action or decision waits for them, and none is missed if they lag.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TypeVar

from django.db import transaction
from django.db.models import F, Min
from django.utils import timezone

from approvals.insights.calibration.counting import Stretch, count
from approvals.models import Action, Review, Tally, TallyProgress
from approvals.models.tallies import SETTLES_AFTER, start_of

EVERY = timedelta(minutes=10)
DAYS_AT_ONCE = 5

T = TypeVar("T")


def tally_up() -> None:
    for _ in range(DAYS_AT_ONCE):
        if not tally_next_day():
            return


def tally_next_day() -> bool:
    """Count the earliest day that needs it, from its start. False if none does."""
    mark, settled = _mark(), timezone.now() - SETTLES_AFTER
    if mark.until and settled - mark.until < EVERY:
        return False
    earliest = _first_event(since=mark.until)
    if earliest is None or settled - earliest < EVERY:
        return False
    day = earliest.astimezone(UTC).date()
    until = min(start_of(day + timedelta(days=1)), settled)
    # Counted before the transaction, which on SQLite makes every decision wait.
    rows = [Tally(**row._asdict()) for row in count(Stretch(start_of(day), until))]
    with transaction.atomic():
        TallyProgress.objects.get_or_create(pk=1)
        unchanged = TallyProgress.objects.filter(revision=mark.revision)
        if unchanged.update(until=until, revision=mark.revision + 1):
            Tally.objects.filter(day=day).delete()
            Tally.objects.bulk_create(rows, batch_size=1_000)
    return True


def recount_reasons(day: date) -> None:
    """Pruning has removed some of that day's. Call in its transaction."""
    TallyProgress.objects.get_or_create(pk=1)
    TallyProgress.objects.update(revision=F("revision") + 1)
    if (until := _mark().until) and until > start_of(day):
        counted = count(Stretch(start_of(day), min(start_of(day + timedelta(days=1)), until)))
        Tally.objects.filter(day=day, measure="reason").delete()
        Tally.objects.bulk_create(
            Tally(**row._asdict()) for row in counted if row.measure == "reason"
        )


def read_steadily(read: Callable[[datetime | None], T]) -> T:
    """`read` gets the time that the tallies reach, and is called again if a sweep moved it."""
    mark = _mark()
    while True:
        found, before, mark = read(mark.until), mark, _mark()
        if mark.revision == before.revision:
            return found


def _mark() -> TallyProgress:
    return TallyProgress.objects.first() or TallyProgress()


def _first_event(since: datetime | None) -> datetime | None:
    stretch = Stretch(since)
    firsts = (
        stretch.within(rows, when).aggregate(first=Min(when))["first"]
        for rows, when in (
            (Action.objects.all(), "created_at"),
            (Review.objects.all(), "closed_at"),
        )
    )
    return min(filter(None, firsts), default=None)
