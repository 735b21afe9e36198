"""The fields of “Approve, and don't ask again”."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Any

from approvals.core import grants
from approvals.core.errors import Invalid
from approvals.core.policies import active_policy
from approvals.models import Review
from approvals.policy.exemptions import noun_for
from approvals.policy.rows import GrantLimits
from approvals.policy.vocabulary import plain_amount
from approvals.values.text import period

_RUN = "run"
_PERIODS = (timedelta(minutes=15), timedelta(hours=1), timedelta(hours=8), timedelta(days=1))


class GrantForm:
    def __init__(self, review: Review, posted: Mapping[str, Any]) -> None:
        self.review, self.policy = review, active_policy()
        self.limits = grants.limits_for(review, self.policy) if review.is_open else None
        self.lasting: str = posted.get("grant_for", "")
        self.total: str = posted.get("grant_total", "")

    @property
    def periods(self) -> dict[str, str]:
        """The words for each choice, by its value."""
        if not (self.limits and self.review.action):
            return {}
        longest, run = self.limits.within, "session" if self.review.run.elsewhere else "run"
        own = {_RUN: f"For the rest of this {run}"} if self.review.action.has_own_session else {}
        timed = [*(p for p in _PERIODS if p < longest), longest]
        return own | {str(int(p.total_seconds())): f"For {period(p)}" for p in timed}

    @property
    def most(self) -> str:
        return str(self.policy.money(self.limits.total)) if self.limits else ""

    @property
    def shared(self) -> str:
        return shared_in_words(self.limits)

    def request(self) -> grants.GrantRequest:
        if self.limits is None:
            raise Invalid({"grant": grants.NOT_GRANTABLE})
        if self.lasting not in self.periods:
            raise Invalid({"grant": "Choose how long it lasts."})
        try:
            total = Decimal(plain_amount(self.total, self.policy.currency) or 0)
            is_whole = self.policy.money(total).rounded().amount == total
        except InvalidOperation:
            is_whole = False
        if not is_whole:
            raise Invalid({"grant_total": f"Write an amount such as {self.most}."})
        within = None if self.lasting == _RUN else timedelta(seconds=int(self.lasting))
        return grants.GrantRequest(within, total)


def shared_in_words(limits: GrantLimits | None) -> str:
    """What later calls must have in common with the approved one, such as `customer`."""
    return (noun_for(limits.per) or limits.per) if limits and limits.per else ""
