"""Count what happened in a stretch of time, in five queries however much that was."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from django.db.models import Count, F, FloatField, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, TruncDate

from approvals.core.visibility import Agents
from approvals.insights.calibration.review_dimensions import DECIDED, DIMENSIONS, VERY_FAST
from approvals.models import Action, Decision, EditedField, Review, ReviewKind, Verdict

# What a decision counts as when nothing shows how long it took.
ASSUMED_SECONDS = 60.0


class Counted(NamedTuple):
    """A row of `Tally`."""

    day: date
    agent: str
    tool: str
    measure: str
    key: str
    outcome: str
    total: int
    seconds: float = 0


@dataclass(frozen=True)
class Stretch:
    start: datetime | None
    end: datetime | None = None
    only: dict[str, str] = field(default_factory=dict)  # an agent, a tool, or both
    hidden: Agents = field(default_factory=Agents)

    def within(self, rows: QuerySet[Any], time: str, through: str = "") -> QuerySet[Any]:
        limits = {f"{time}__gte": self.start, f"{time}__lt": self.end, **self.only}
        return self.hidden.left_out_of(rows, f"{through}agent").filter(
            Q(**{f"{through}{time}__isnull": False}),
            **{through + name: value for name, value in limits.items() if value is not None},
        )

    def of(self, rows: QuerySet[Any], time: str, through: str = "") -> QuerySet[Any]:
        """The rows that fall inside, each with its day, agent and tool."""
        dated: QuerySet[Any] = self.within(rows, time, through).annotate(
            on_day=TruncDate(through + time, tzinfo=UTC),
            of_agent=F(through + "agent"),
            of_tool=F(through + "tool"),
        )
        return dated


def count(stretch: Stretch) -> list[Counted]:
    """Actions count on the day they were proposed, and reviews on the day they closed."""
    sums: dict[tuple[Any, ...], tuple[int, float]] = {}
    for counter in (_actions, _reviews, _reasons, _fields, _reviewers):
        for row in counter(stretch):
            total, seconds = sums.get(row[:6], (0, 0))
            sums[row[:6]] = (total + row.total, seconds + row.seconds)
    return [Counted(*place, *amounts) for place, amounts in sums.items()]  # type: ignore[call-arg]


def _grouped(rows: QuerySet[Any], *by: Any, **sums: Any) -> Any:
    groups = rows.order_by().values_list("on_day", "of_agent", "of_tool", *by)
    return groups.annotate(**sums or {"total": Count("*")})


def _actions(stretch: Stretch) -> Iterator[Counted]:
    actions = stretch.of(Action.objects.all(), "created_at")
    for day, agent, tool, tier, rate, total in _grouped(actions, "tier", "spot_check_rate"):
        yield Counted(day, agent, tool, "actions", "sampled" if rate else "", tier, total)


def _reviews(stretch: Stretch) -> Iterator[Counted]:
    kinds = [ReviewKind.APPROVAL, ReviewKind.SPOT_CHECK]
    reviews = stretch.of(Review.objects.filter(kind__in=kinds), "closed_at")
    measures = ("held", "score", "confidence", "wait")
    dimensions = (DIMENSIONS[name] for name in ("outcome", *measures))
    for row in _grouped(reviews, "kind", "action__spot_check_rate", *dimensions):
        day, agent, tool, kind, rate, outcome, *keys, total = row
        if kind == ReviewKind.SPOT_CHECK:
            yield Counted(day, agent, tool, "spot_checks", str(rate), outcome, total)
            continue
        for measure, key in zip(measures, keys, strict=True):
            if measure == "held" or outcome in DECIDED:
                yield Counted(day, agent, tool, measure, key, outcome, total)


def _reasons(stretch: Stretch) -> Iterator[Counted]:
    rejected = Review.objects.filter(kind=ReviewKind.APPROVAL, status="rejected")
    for day, agent, tool, reason, total in _grouped(
        stretch.of(rejected, "closed_at"), DIMENSIONS["reason"]
    ):
        yield Counted(day, agent, tool, "reason", reason, "", total)


def _fields(stretch: Stretch) -> Iterator[Counted]:
    edited = EditedField.objects.filter(review__kind=ReviewKind.APPROVAL)
    for day, agent, tool, name, total in _grouped(
        stretch.of(edited, "closed_at", "review__"), "name"
    ):
        yield Counted(day, agent, tool, "field", name, "", total)


def _reviewers(stretch: Stretch) -> Iterator[Counted]:
    votes = Decision.objects.filter(review__kind=ReviewKind.APPROVAL, withdrawn_at=None)
    votes = votes.exclude(verdict=Verdict.EDIT)
    for day, agent, tool, name, total, rejected, fast, seconds in _grouped(
        stretch.of(votes, "closed_at", "review__"),
        "user__username",
        total=Count("review", distinct=True),
        rejected=Count("review", distinct=True, filter=Q(verdict=Verdict.REJECT)),
        fast=Count("review", distinct=True, filter=VERY_FAST),
        spent=Sum(Coalesce("seconds", Value(ASSUMED_SECONDS), output_field=FloatField())),
    ):
        yield Counted(day, agent, tool, "reviewer", name, "decided", total, seconds)
        for outcome, some in (("rejected", rejected), ("fast", fast)):
            if some:
                yield Counted(day, agent, tool, "reviewer", name, outcome, some)
