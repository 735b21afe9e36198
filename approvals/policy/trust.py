"""Earned trust. It moves the line between auto and quick, and nothing else."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from approvals.policy.assessment import Basis, Context, CriterionLevels
from approvals.policy.cel.operations import NUMBER, call, is_numeral, kind_of
from approvals.policy.document import Policy
from approvals.policy.facts import Facts
from approvals.policy.scoring import ZERO, score_of
from approvals.policy.vocabulary import Autonomy, plain_amount
from approvals.values.changes import leaves
from approvals.values.text import counted

Place = tuple[str, ...]

# A sign or a currency, digits in groups, and a unit. An id such as ORD-5001 is not one.
_QUANTITY = re.compile(
    r"([^\w]{0,4}|[A-Za-z]{1,3}[^\w#-]{1,2})(\d{1,99})((?:[\s.,'_]\d{1,99}){0,20})(\s?[^\d\s]{0,12})"
)


@dataclass(frozen=True)
class TrackRecord:
    completed_runs: int = 0
    approved: int = 0
    rejected: int = 0
    pinned: Autonomy | None = None
    open_incidents: int = 0

    @property
    def approval_rate(self) -> Decimal | None:
        decided = self.approved + self.rejected
        return Decimal(self.approved) / decided if decided else None


def autonomy_of(policy: Policy, record: TrackRecord) -> tuple[Autonomy, str]:
    """A person's level, and how they came by it."""
    settings, rate = policy.autonomy, record.approval_rate
    if not settings.enabled:
        return "supervised", "Autonomy is turned off in the policy."
    decided = counted(record.approved + record.rejected, "decision")
    approvals = "no decisions yet" if rate is None else f"{int(rate * 100)}% approved of {decided}"
    so_far = f"{counted(record.completed_runs, 'completed run')}, {approvals}."
    if record.open_incidents:
        incidents = counted(record.open_incidents, "open incident")
        pin = f", though pinned to {record.pinned}" if record.pinned else ""
        return "supervised", f"Suspended by {incidents}{pin}. {so_far}"
    if record.pinned:
        return record.pinned, f"Pinned by an admin. {so_far}"

    def has(runs: int, needed_rate: Decimal) -> bool:
        # Runs that nobody ever judged say nothing about a person's judgement.
        return record.completed_runs >= runs and rate is not None and rate >= needed_rate

    if has(settings.autonomous_runs, settings.autonomous_rate):
        return "autonomous", so_far
    if has(settings.standard_runs, settings.standard_rate):
        needs = f"{settings.autonomous_runs} runs and {settings.autonomous_rate:.0%}"
        return "standard", f"{so_far} Autonomous takes {needs}."
    needs = f"{settings.standard_runs} runs and {settings.standard_rate:.0%}"
    return "supervised", f"{so_far} Standard takes {needs}."


def trusted(
    policy: Policy, facts: Facts, levels: CriterionLevels, context: Context
) -> tuple[Basis, str] | None:
    """Why an action of the quick tier may run alone for this person, if it may."""
    settings = policy.autonomy
    if not settings.enabled or context.autonomy is None:
        return None
    earned = {
        "standard": settings.standard_auto_below,
        "autonomous": settings.autonomous_auto_below,
    }
    line = max(policy.thresholds.auto_below, earned.get(context.autonomy, ZERO))
    score = score_of(policy, levels)
    if score < line:
        return "trust", f"This person's level is {context.autonomy}: under {line:.2f} runs alone"
    if context.has_run_alone and score < (again := line + settings.hysteresis):
        return "trust", f"It has run alone for this person, so it asks again only from {again:.2f}"

    low_cost = facts.cost < policy.cost_bands.low_below
    if facts.reversibility != "reversible" or not low_cost or facts.impact == "broad":
        return None
    needed = settings.low_cost_approvals if levels.cost else 1
    if facts.impact == "limited":
        needed = max(needed, settings.limited_impact_approvals)
    otherwise_auto = score_of(policy, replace(levels, cost=ZERO, impact=ZERO)) < line
    if otherwise_auto and context.clean_approvals >= needed:
        times = counted(context.clean_approvals, "time")
        return "pattern", f"It can be undone, and was approved unedited {times} for this person"
    return None


def has_approved_numbers(args: Mapping[str, Any], approved: Iterable[Mapping[str, Any]]) -> bool:
    """Where no cost is declared, any number may be one. None may be larger than was approved."""
    unmatched = {place: size for place, size in _largest_numbers(args).items() if size}
    in_words, held_numbers = _places_of_words(args), set()
    for earlier in approved if unmatched or in_words else ():
        largest = _largest_numbers(earlier)
        unmatched = {at: size for at, size in unmatched.items() if size > largest.get(at, 0)}
        held_numbers |= {place for place, _ in largest}
        in_words -= _places_of_words(earlier)
        if not (unmatched or in_words):
            break
    return not unmatched and not in_words & held_numbers  # as "fifty" would be, after 1


def _places_of_words(args: Mapping[str, Any]) -> set[Place]:
    return {place for place, value in leaves(args) if isinstance(value, str) and not _read(value)}


def _largest_numbers(args: Mapping[str, Any]) -> dict[tuple[Place, str], Any]:
    largest: dict[tuple[Place, str], Any] = {}
    for place, value in leaves(args):
        if number := _read(value):
            size, form = number
            largest[place, form] = max(size, largest.get((place, form), 0))
    return largest


def _read(value: Any) -> tuple[Any, str] | None:
    """A size and a form. A text such as "50k" or "5.000,00" compares only with its like."""
    if kind_of(value) == NUMBER or is_numeral(value := plain_amount(value)):
        return abs(call("double", value)), ""
    if isinstance(value, str) and (found := _QUANTITY.fullmatch(value.strip())):
        before, first, rest, unit = found.groups()
        form = before + "#" + re.sub(r"\d", "0", rest) + unit
        return int(re.sub(r"\D", "", first + rest)), form.casefold()
    return None
