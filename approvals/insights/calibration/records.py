"""The record of one tool, one agent or all of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from approvals.insights.calibration.counts import Figure, Row, Selection, grouped, summed
from approvals.insights.calibration.review_dimensions import BY_FLOOR, BY_SCORE, DECIDED
from approvals.insights.calibration.statistics import (
    Rate,
    Sample,
    hits_missing,
    weighted_rate,
    wilson,
)
from approvals.models import ReviewKind

MIN_DECISIONS = 10
AUTOMATE_FROM = 0.95

Kind = Literal["wait", "automate", "keep", "investigate", "remove"]
_BANDS: tuple[tuple[float, Kind], ...] = (
    (AUTOMATE_FROM, "automate"),
    (0.80, "keep"),
    (0.50, "investigate"),
)
_WORDS: dict[Kind, str] = {
    "wait": "Too few decisions",
    "automate": "Candidate for automatic approval",
    "keep": "Keep the review",
    "investigate": "Look at why the agent proposes this",
    "remove": "Take the tool away from the agent",
}


@dataclass(frozen=True)
class Advice:
    kind: Kind
    provisional: bool = False
    missing: int = 0  # decisions until there is advice, or clean ones until `automate` is firm

    def __str__(self) -> str:
        return _WORDS[self.kind]


def advise(clean: int, decided: int) -> Advice:
    rate = wilson(clean, decided)
    if rate is None or decided < MIN_DECISIONS:
        return Advice("wait", missing=MIN_DECISIONS - decided)
    for start, kind in _BANDS:
        if rate.value >= start:
            missing = hits_missing(clean, decided, start) if kind == "automate" else 0
            return Advice(kind, provisional=rate.low < start, missing=missing)
    return Advice("remove", provisional=rate.high >= _BANDS[-1][0])


class Record:
    def __init__(self, selection: Selection, rows: list[Row], open_incidents: int = 0) -> None:
        self.selection, self.open_incidents = selection, open_incidents
        self._rows = grouped(rows, lambda row: row.measure)
        self.tiers = summed(self._rows["actions"], lambda row: row.outcome)
        self._outcomes = summed(self._rows["held"], lambda row: row.outcome)

    @property
    def actions(self) -> int:
        return self.tiers.total()

    @property
    def share_alone(self) -> float | None:
        return self.tiers["auto"] / self.actions if self.actions else None

    @cached_property
    def outcomes(self) -> dict[str, Figure]:
        return {
            outcome: self.selection.reviews(self._outcomes[outcome], outcome=outcome)
            for outcome in (*DECIDED, "expired")
        }

    @cached_property
    def decided(self) -> Figure:
        total = sum(self._outcomes[outcome] for outcome in DECIDED)
        return self.selection.reviews(total, outcome="decided")

    @property
    def was_reviewed(self) -> bool:
        return bool(self.decided.total or self._outcomes["expired"])

    @cached_property
    def rates(self) -> dict[str, Rate | None]:
        """Of the decided. Expiries are of the decided and the expired together."""
        decided, expired = self.decided.total, self._outcomes["expired"]
        rates = {outcome: wilson(self._outcomes[outcome], decided) for outcome in DECIDED}
        return rates | {"expired": wilson(expired, decided + expired)}

    @property
    def rated_outcomes(self) -> list[tuple[Figure, Rate | None]]:
        return [(figure, self.rates[outcome]) for outcome, figure in self.outcomes.items()]

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self._rows["reviewer"])

    @cached_property
    def advice(self) -> Advice:
        return advise(self._outcomes["clean"], self.decided.total)

    @cached_property
    def floored(self) -> Figure:
        """Clean approvals that a floor asked for, and that no advice would spare."""
        total = summed(self._rows["held"], lambda row: (row.key, row.outcome))[BY_FLOOR, "clean"]
        return self.selection.reviews(total, outcome="clean", held=BY_FLOOR)

    @cached_property
    def avoidable(self) -> Figure:
        """The reviews that following the advice would have spared."""
        follows = self.advice.kind == "automate" and not self.open_incidents
        total = self._outcomes["clean"] - self.floored.total if follows else 0
        return self.selection.reviews(total, outcome="clean", held=BY_SCORE)

    @property
    def avoidable_seconds(self) -> float:
        return self.seconds * self.avoidable.total / (self.decided.total or 1)

    @cached_property
    def spot_checks(self) -> "SpotChecks":
        sampled = sum(row.total for row in self._rows["actions"] if row.key)
        return SpotChecks(self.selection, self._rows["spot_checks"], sampled, self.tiers["auto"])


class SpotChecks:
    def __init__(self, selection: Selection, rows: list[Row], covered: int, alone: int) -> None:
        self.covered = covered  # the actions that had a chance of being picked
        self.uncovered = alone - covered
        found = summed(rows, lambda row: row.outcome)

        def figure(total: int, outcome: str) -> Figure:
            return selection.reviews(total, kind=ReviewKind.SPOT_CHECK, outcome=outcome)

        self.checked = figure(found["clean"] + found["rejected"], "decided")
        self.wrong = figure(found["rejected"], "rejected")
        self.lapsed = figure(found["expired"], "expired")
        self.is_sampled = bool(covered or rows)
        self.rate = weighted_rate(
            Sample(float(row.key), row.total, row.total if row.outcome == "rejected" else 0)
            for row in rows
            if row.outcome in DECIDED
        )

    @property
    def expected(self) -> tuple[int, ...] | None:
        """How many of the covered actions were wrong: the estimate, and its bounds."""
        if self.rate is None or not self.covered:
            return None
        shares = (self.rate.value, self.rate.low, self.rate.high)
        return tuple(max(round(share * self.covered), self.wrong.total) for share in shares)
