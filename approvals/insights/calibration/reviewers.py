"""Signs that a reviewer approves without reading."""

from dataclasses import dataclass
from datetime import date, datetime

from django.db.models import F, Window
from django.db.models.functions import RowNumber

from approvals.insights.calibration.counts import Figure, Row, Selection, grouped, summed
from approvals.insights.calibration.statistics import Rate, wilson
from approvals.models import Decision
from approvals.models.decisions import LONG_STREAK
from approvals.models.tallies import start_of

MOSTLY = 0.5


@dataclass(frozen=True)
class Reviewer:
    name: str
    decided: Figure
    rejected: Figure
    fast: Figure
    seconds: float
    streak: Figure | None
    streak_at: datetime | None
    signs: list[str]

    @property
    def rejection_rate(self) -> Rate | None:
        return wilson(self.rejected.total, self.decided.total)

    @property
    def fast_share(self) -> float:
        return self.fast.total / self.decided.total


def reviewers_of(selection: Selection, rows: list[Row]) -> list[Reviewer]:
    """The busiest first."""
    everyone, streaks = summed(rows, lambda row: row.outcome), _longest_streaks(selection)
    reviewers = []
    for name, theirs in grouped(rows, lambda row: row.key).items():
        own = summed(theirs, lambda row: row.outcome)
        others, streak = everyone - own, streaks.get(name)
        fast = wilson(own["fast"], own["decided"])
        rejects = wilson(own["rejected"], own["decided"])
        others_reject = wilson(others["rejected"], others["decided"])
        signs = {
            "Long streak": streak,
            "Mostly very fast": fast and fast.low > MOSTLY,
            "Rarely rejects": rejects and others_reject and rejects.high < others_reject.low,
        }
        reviewers.append(
            Reviewer(
                name,
                decided=selection.reviews(own["decided"], by=name, vote="any"),
                rejected=selection.reviews(own["rejected"], by=name, vote="reject"),
                fast=selection.reviews(own["fast"], by=name, vote="fast"),
                seconds=sum(row.seconds for row in theirs),
                streak=_figure_of(streak) if streak else None,
                streak_at=streak.created_at if streak else None,
                signs=[sign for sign, shows in signs.items() if shows],
            )
        )
    return sorted(reviewers, key=lambda reviewer: (-reviewer.decided.total, reviewer.name))


def _figure_of(end: Decision) -> Figure:
    return Figure(end.streak, Selection().link("history", streak=end.pk))


def _longest_streaks(selection: Selection) -> dict[str, Decision]:
    """The vote that ends each person's longest. A streak runs across tools."""
    since = selection.start or start_of(date.min)
    rank = Window(RowNumber(), partition_by=F("user"), order_by=["-streak", "-id"])
    ends = (
        selection.hidden.left_out_of(Decision.objects.all(), "review__agent")
        .filter(streak__gte=LONG_STREAK, created_at__gte=since)
        .annotate(rank=rank, name=F("user__username"))
        .filter(rank=1)
        .only("streak", "created_at")
    )
    return {end.name: end for end in ends}
