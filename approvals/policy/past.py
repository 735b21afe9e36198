"""Count trust and spend: what earlier actions mean for a new one.

The gate reads the past from the database, and a backtest or the demo from memory. They all count
it here, so a backtest cannot disagree with the gate.
"""

from collections.abc import Iterable
from decimal import Decimal
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from approvals.policy.assessment import Context
from approvals.policy.document import Policy
from approvals.policy.evaluator import Reading
from approvals.policy.exemptions import Exemption
from approvals.policy.trust import TrackRecord, autonomy_of, has_approved_numbers

APPROVALS_REMEMBERED = 100
SHARED_SESSION = "shared:"  # starts the session of calls from elsewhere that name none
# An automatic action with one of these bases has a cap of its own, and not its session's.
CAPPED_ELSEWHERE = ("exemption", "grant")
# One with one of these makes the next like it easier to let through.
ON_ITS_OWN_MERIT = ("score", "trust")


class Approval(NamedTuple):
    args: dict[str, Any]
    was_edited: bool


class Past(Protocol):
    """A sum is None if part of it was spent in a currency that now has no rate."""

    @property
    def record(self) -> TrackRecord | None:
        """Of the person whom the call is for, if it is for anyone."""

    def session_spend(self) -> Decimal | None:
        """What has run alone since a person last approved something in the session."""

    def cap_spend(self, exemption: Exemption) -> Decimal | None: ...

    # These two are about this person and tool, since their trust or the policy last changed.

    def has_run_alone(self) -> bool: ...

    def approvals(self, most: int) -> Iterable[Approval]:
        """The latest first."""


def context_for(reading: Reading, past: Past) -> Context:
    """Asks only for what can change the tier, since each question may be a query."""
    policy, counted = reading.policy, dict[str, Any]()
    if reading.facts.cost:
        counted |= {"session_spend": past.session_spend(), "cap_spend": cap_spend(reading, past)}
    if past.record and policy.autonomy.enabled:
        counted["autonomy"] = autonomy_of(policy, past.record)[0]
        is_quick = policy.thresholds.auto_below <= reading.score <= policy.thresholds.full_above
        if is_quick and not past.record.open_incidents:
            counted |= _habit(reading, past)
    return Context(**counted)


def cap_spend(reading: Reading, past: Past) -> dict[str, Decimal | None]:
    """In order of key, so that two actions lock their caps in the same order."""
    capped = {e.cap_key: e for e in reading.exemptions if e.cap_key}
    return {key: past.cap_spend(capped[key]) for key in sorted(capped)}


def approvals_needed(policy: Policy) -> int:
    """The longest run of unedited approvals that the policy asks for."""
    return max(policy.autonomy.low_cost_approvals, policy.autonomy.limited_impact_approvals)


def _habit(reading: Reading, past: Past) -> dict[str, Any]:
    latest = past.approvals(approvals_needed(reading.policy))
    habit = {
        "clean_approvals": len(list(takewhile(lambda earlier: not earlier.was_edited, latest))),
        "has_run_alone": past.has_run_alone(),
    }
    if reading.facts.amount is None:
        approved = (earlier.args for earlier in past.approvals(APPROVALS_REMEMBERED))
        habit["has_approved_numbers"] = has_approved_numbers(reading.unscored_args, approved)
    return habit
