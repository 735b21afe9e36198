"""The tallies for a selection, with whatever has happened since they were written."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from django.db.models import Sum
from django.urls import reverse

from approvals.core.visibility import Agents
from approvals.insights.calibration.counting import Stretch, count
from approvals.insights.calibration.tallies import read_steadily
from approvals.models import ReviewKind, Tally
from approvals.models.tallies import start_of

LISTED = 8
# Their keys are free text, so there is no end to them, and only the commonest are read.
_RANKED = ("reason", "field")

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Figure:
    """A count, and the page that lists exactly what it counts."""

    total: int
    link: str


@dataclass(frozen=True)
class Selection:
    """What the page is about: the days from `since`, in UTC, of any agent and tool or of one."""

    since: date | None = None
    agent: str = ""
    tool: str = ""
    hidden: Agents = field(default_factory=Agents)  # from whoever is looking

    @property
    def start(self) -> datetime | None:
        return start_of(self.since) if self.since else None

    @property
    def only(self) -> dict[str, str]:
        return {name: value for name in ("agent", "tool") if (value := getattr(self, name))}

    def narrowed(self, agent: str, tool: str = "") -> "Selection":
        return replace(self, agent=agent, tool=tool or self.tool)

    def link(self, page: str, **filters: Any) -> str:
        query = {"since": self.since, **self.only, **filters}
        return f"{reverse(page)}?{urlencode({k: v for k, v in query.items() if v is not None})}"

    def reviews(self, total: int, **filters: Any) -> Figure:
        return Figure(total, self.link("history", **{"kind": ReviewKind.APPROVAL} | filters))


class Row(NamedTuple):
    agent: str
    tool: str
    measure: str
    key: str
    outcome: str
    total: int
    seconds: float


@dataclass(frozen=True)
class Counts:
    rows: list[Row]
    actions_by_day: Counter[tuple[date, str]]  # and by tier

    def of(self, measure: str) -> list[Row]:
        return [row for row in self.rows if row.measure == measure]

    def commonest(self, measure: str) -> list[tuple[tuple[str, str, str], int]]:
        """By agent, tool and key."""
        totals = summed(self.of(measure), lambda row: (row.agent, row.tool, row.key))
        return sorted(totals.items(), key=lambda item: (-item[1], item[0]))[:LISTED]


def summed(rows: Iterable[Row], by: Callable[[Row], K]) -> Counter[K]:
    totals: Counter[K] = Counter()
    for row in rows:
        totals[by(row)] += row.total
    return totals


def grouped(rows: Iterable[Row], by: Callable[[Row], K]) -> dict[K, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[by(row)].append(row)
    return groups


def counts_for(selection: Selection) -> Counts:
    return read_steadily(partial(_read, selection))


def _read(selection: Selection, tallied_until: datetime | None) -> Counts:
    start = max(filter(None, [selection.start, tallied_until]), default=None)
    fresh = count(Stretch(start, only=selection.only, hidden=selection.hidden))
    stored = Tally.objects.filter(day__gte=selection.since or date.min, **selection.only)
    stored = selection.hidden.left_out_of(stored)

    sums = stored.values_list(*Row._fields[:5]).annotate(sum=Sum("total"), spent=Sum("seconds"))
    rows = set(map(Row._make, sums.exclude(measure__in=_RANKED)))
    for measure in _RANKED:
        ranked = sums.filter(measure=measure).order_by("-sum", "agent", "tool", "key")
        rows |= set(map(Row._make, ranked[:LISTED]))
    risers = {row.key for row in fresh if row.measure in _RANKED}
    rows |= set(map(Row._make, sums.filter(measure__in=_RANKED, key__in=risers)))

    by_day = stored.filter(measure="actions").values_list("day", "outcome").annotate(Sum("total"))
    actions = Counter({(day, tier): total for day, tier, total in by_day})
    for row in fresh:
        if row.measure == "actions":
            actions[row.day, row.outcome] += row.total
    without_days = (Row._make(row[1:]) for row in fresh)
    return Counts([*rows, *without_days], actions)
