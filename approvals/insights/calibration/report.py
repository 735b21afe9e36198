"""Everything on the calibration page, in a fixed number of queries."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from math import ceil

from django.db.models import Count
from django.utils import timezone

from approvals.insights.calibration import review_dimensions
from approvals.insights.calibration.counts import Figure, Selection, counts_for, grouped, summed
from approvals.insights.calibration.records import Record
from approvals.insights.calibration.reviewers import Reviewer, reviewers_of
from approvals.insights.calibration.statistics import Rate, wilson
from approvals.models import Incident, Run

MOST_COLUMNS = 92
RATINGS = range(1, 6)


@dataclass(frozen=True)
class Band:
    name: str
    decided: Figure
    rejected: Figure

    @property
    def rate(self) -> Rate | None:
        return wilson(self.rejected.total, self.decided.total)


@dataclass(frozen=True)
class Line:
    """One row of a ranking or a histogram."""

    name: str
    figure: Figure
    tool: str = ""


@dataclass(frozen=True)
class Period:
    start: date
    alone: int
    reviewed: int
    denied: int


class Report:
    def __init__(self, selection: Selection) -> None:
        self.selection, self._counts = selection, counts_for(selection)
        incidents = Incident.objects.open().about(selection.agent, selection.tool).order_by()
        by_tool = (
            selection.hidden.left_out_of(incidents)
            .values_list("agent", "tool")
            .annotate(Count("pk"))
        )
        self._incidents = Counter({(agent, tool): total for agent, tool, total in by_tool})
        self.overall = Record(selection, self._counts.rows, self._incidents.total())

    @property
    def is_empty(self) -> bool:
        return not self._counts.rows

    @cached_property
    def tools(self) -> list[Record]:
        """Those that take the most of reviewers' time first."""
        by_tool = grouped(self._counts.rows, lambda row: (row.agent, row.tool))
        records = [
            Record(
                self.selection.narrowed(agent, tool),
                rows,
                self._incidents[agent, tool] + self._incidents["", tool],
            )
            for (agent, tool), rows in sorted(by_tool.items())
        ]
        return sorted(records, key=lambda record: (-record.seconds, -record.actions))

    @cached_property
    def agents(self) -> list[Record]:
        by_agent = sorted(grouped(self._counts.rows, lambda row: row.agent).items())
        return [Record(self.selection.narrowed(agent), rows) for agent, rows in by_agent]

    @property
    def reviewed_tools(self) -> list[Record]:
        return [tool for tool in self.tools if tool.was_reviewed]

    @property
    def sampled_tools(self) -> list[Record]:
        return [tool for tool in self.tools if tool.spot_checks.is_sampled]

    @cached_property
    def candidates(self) -> list[Record]:
        return [tool for tool in self.tools if tool.avoidable.total]

    @property
    def avoidable(self) -> int:
        return sum(tool.avoidable.total for tool in self.candidates)

    @property
    def avoidable_share(self) -> float:
        return self.avoidable / (self.overall.decided.total or 1)

    @property
    def avoidable_seconds(self) -> float:
        return sum(tool.avoidable_seconds for tool in self.candidates)

    @cached_property
    def activity(self) -> tuple[int, list[Period]]:
        """How many days each period has, and the periods."""
        by_day, today = self._counts.actions_by_day, timezone.now().date()
        first = min((day for day, _ in by_day), default=today)
        days = (max([today, *(day for day, _ in by_day)]) - first).days + 1
        step = 1 if days <= MOST_COLUMNS else 7 * ceil(days / 7 / MOST_COLUMNS)
        tiers: list[Counter[str]] = [Counter() for _ in range(0, days, step)]
        for (day, tier), total in by_day.items():
            tiers[(day - first).days // step][tier] += total
        return step, [
            Period(first + timedelta(n * step), of["auto"], of["quick"] + of["full"], of["deny"])
            for n, of in enumerate(tiers)
        ]

    @cached_property
    def by_score(self) -> list[Band]:
        return self._bands("score", review_dimensions.SCORES)

    @cached_property
    def by_confidence(self) -> list[Band]:
        return self._bands("confidence", review_dimensions.CONFIDENCES)

    @cached_property
    def waits(self) -> list[Line]:
        return [
            Line(band.name, band.decided) for band in self._bands("wait", review_dimensions.WAITS)
        ]

    @property
    def median_wait(self) -> str | None:
        left = self.overall.decided.total / 2
        for wait in self.waits:
            left -= wait.figure.total
            if wait.figure.total and left <= 0:
                return wait.name
        return None

    @cached_property
    def fields(self) -> list[Line]:
        return self._commonest("field")

    @cached_property
    def reasons(self) -> list[Line]:
        return [line for line in self._commonest("reason", outcome="rejected") if line.name]

    @cached_property
    def reviewers(self) -> list[Reviewer]:
        return reviewers_of(self.selection, self._counts.of("reviewer"))

    @cached_property
    def ratings(self) -> list[Line]:
        """Of the runs that began in the period. Few are rated, so they need no tally."""
        selection = replace(self.selection, tool="")  # a rating is of a whole run
        rated = Run.objects.filter(rating__isnull=False, **selection.only).order_by()
        rated = selection.hidden.left_out_of(rated)
        if selection.start:
            rated = rated.filter(created_at__gte=selection.start)
        found = dict(rated.values_list("rating").annotate(Count("pk")))
        return [
            Line(f"{n} of 5", Figure(found.get(n, 0), selection.link("runs", rating=n)))
            for n in reversed(RATINGS)
        ]

    @property
    def mean_rating(self) -> float | None:
        totals = [line.figure.total for line in reversed(self.ratings)]
        points = sum(n * total for n, total in zip(RATINGS, totals, strict=True))
        return points / sum(totals) if points else None

    def _bands(self, measure: str, names: Iterable[str]) -> list[Band]:
        rows = self._counts.of(measure)
        decided = summed(rows, lambda row: row.key)
        found = summed(rows, lambda row: (row.key, row.outcome))
        reviews = self.selection.reviews
        return [
            Band(
                name,
                reviews(decided[name], outcome="decided", **{measure: name}),
                reviews(found[name, "rejected"], outcome="rejected", **{measure: name}),
            )
            for name in names
        ]

    def _commonest(self, measure: str, **filters: str) -> list[Line]:
        return [
            Line(
                key,
                self.selection.narrowed(agent, tool).reviews(total, **filters, **{measure: key}),
                tool,
            )
            for (agent, tool, key), total in self._counts.commonest(measure)
        ]
