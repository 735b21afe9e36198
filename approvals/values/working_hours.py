"""Count a length of time in working hours only."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from heapq import merge
from zoneinfo import ZoneInfo

FURTHEST = timedelta(days=3_650)


@dataclass(frozen=True)
class Week:
    zone: ZoneInfo
    days: frozenset[int]  # Monday is 0
    start: time
    end: time  # on the next day, unless it is after `start`
    holidays: frozenset[date] = frozenset()

    def shifts(self, since: datetime) -> Iterator[tuple[datetime, datetime]]:
        """From the day before, whose shift may not have ended."""
        today = since.astimezone(self.zone).date()
        for day in (today + timedelta(days=n) for n in range(-1, FURTHEST.days)):
            if day.weekday() in self.days and day not in self.holidays:
                last_day = day + timedelta(days=self.end <= self.start)
                yield self._moment(day, self.start), self._moment(last_day, self.end)

    def _moment(self, day: date, at: time) -> datetime:
        return datetime.combine(day, at, self.zone).astimezone(UTC)


def after(now: datetime, length: timedelta, weeks: Sequence[Week]) -> datetime:
    """The clock runs while any of the weeks is at work, or always if there is none."""
    if not weeks:
        return now + length
    counted_until = now
    for start, end in merge(*(week.shifts(now) for week in weeks)):
        start = max(start, counted_until)
        if end > start:
            if start + length <= end:
                return start + length
            length, counted_until = length - (end - start), end
    return now + FURTHEST
