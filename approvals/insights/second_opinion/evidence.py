"""How well one agent's second opinions agree with people who did not see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from functools import cached_property
from math import ceil
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from approvals.insights.learning.evaluation import TradeOff, trade_off
from approvals.insights.second_opinion.bounds import CONFIDENCE, threshold_for, wrong_actions_needed
from approvals.models import ActionStatus, Incident, Opinion, Review, ReviewKind, ReviewStatus
from approvals.values.text import counted

LATEST = 50_000


@dataclass(frozen=True)
class Judged:
    p_wrong: float
    was_wrong: bool
    session: str


@dataclass(frozen=True)
class Evidence:
    sample: Sequence[Judged]
    miss_at_most: float

    @cached_property
    def wrong_scores(self) -> list[float]:
        """One for each conversation, its lowest, since its mistakes are seldom independent."""
        ranked = sorted(self.sample, key=lambda judged: -judged.p_wrong)
        return list({j.session: j.p_wrong for j in ranked if j.was_wrong}.values())

    @cached_property
    def threshold(self) -> float | None:
        return threshold_for(self.wrong_scores, self.miss_at_most)

    @property
    def shown_threshold(self) -> str:
        """Rounded down, which can only miss fewer."""
        exact = Decimal(str(self.threshold or 0))
        return f"{exact.quantize(Decimal('0.000001'), ROUND_DOWN).normalize():f}"

    @property
    def share_reviewed(self) -> float:
        threshold = self.threshold or 0
        return sum(judged.p_wrong >= threshold for judged in self.sample) / len(self.sample)

    @property
    def spares(self) -> bool:
        return self.threshold is not None and self.share_reviewed < 1

    @property
    def wrong_needed(self) -> int:
        return wrong_actions_needed(self.miss_at_most)

    @property
    def decisions_missing(self) -> int | None:
        """At the rate of wrong actions so far. None until there is one."""
        if not (found := len(self.wrong_scores)):
            return None
        return ceil(max(0, self.wrong_needed - found) * len(self.sample) / found)

    @property
    def advice(self) -> str:
        bound = f"at most {self.miss_at_most * 100:g}% of wrong actions"
        sure = f"{CONFIDENCE:.0%} confidence"
        if self.threshold is None:
            missing = self.decisions_missing
            more = f" That is about {counted(missing, 'more such decision')}." if missing else ""
            return (
                f"A threshold that misses {bound}, with {sure}, needs {self.wrong_needed:,} "
                f"conversations with a wrong action, and has {len(self.wrong_scores)}.{more}"
            )
        if not self.spares:
            return f"No threshold spares any review and misses {bound}, with {sure}."
        return (
            f"second_opinion < {self.shown_threshold} misses {bound}, with {sure}, "
            f"and leaves {self.share_reviewed:.0%} to be reviewed."
        )

    @cached_property
    def trade_off(self) -> TradeOff | None:
        wrong = [judged.was_wrong for judged in self.sample]
        return trade_off([j.p_wrong for j in self.sample], wrong) if len({*wrong}) > 1 else None


def with_verdicts(opinions: QuerySet[Opinion]) -> QuerySet[Any]:
    """Adds `is_wrong` and `is_judged`. An action that needed an edit was wrong as proposed."""
    action = OuterRef("action")
    checks = Review.objects.filter(action=action, kind=ReviewKind.SPOT_CHECK)
    incident = Exists(Incident.objects.upheld().filter(action=action))
    approved = Q(action__approved_at__isnull=False)
    wrong = Q(action__status=ActionStatus.REJECTED) | (approved & Q(is_void=True)) | Q(incident)
    checked = Exists(checks.filter(status__in=(ReviewStatus.APPROVED, ReviewStatus.REJECTED)))
    return opinions.annotate(is_wrong=wrong, is_judged=wrong | approved | Q(checked))


def evidence_for(agent: str, reader: str, miss_at_most: float) -> Evidence:
    """A fair sample: an action's chance of being in it must not depend on its score.

    Where an exemption may apply, a low score is judged only in a spot check, and a high one in a
    blind review. So both are thinned to the lower rate, and further if spot checks go undone.
    """
    opinions = Opinion.objects.filter(reader=reader, action__agent=agent, p_wrong__isnull=False)
    blind = with_verdicts(opinions.filter(draw__lt=F("blind_rate"))).order_by("-due_at")
    columns = ("p_wrong", "draw", "blind_rate", "spot_check_rate", "exemptions")
    about = ("is_wrong", "is_judged", "action__session", "action__tier", "action__status")
    rows = [row for row in blind.values(*columns, *about)[:LATEST] if _rank(row) < 1]
    ran_alone = [row for row in rows if row["action__tier"] == "auto"]
    checked = [row["is_judged"] for row in ran_alone if row["action__status"] == "succeeded"]
    share_checked = sum(checked) / len(checked) if checked else 1

    def is_in_sample(row: dict[str, Any]) -> bool:
        is_thinned = row["exemptions"] and row["action__tier"] != "auto"
        return bool(row["is_judged"]) and (not is_thinned or _rank(row) < share_checked)

    kept = filter(is_in_sample, rows)
    return Evidence(
        [Judged(row["p_wrong"], row["is_wrong"], row["action__session"]) for row in kept],
        miss_at_most,
    )


def _rank(row: dict[str, Any]) -> float:
    """Evenly spread from 0 to 1 over those that would be judged blind, whatever they scored."""
    rate = min(row["blind_rate"], row["spot_check_rate"] if row["exemptions"] else 1)
    return float(row["draw"] / rate) if rate else 1
