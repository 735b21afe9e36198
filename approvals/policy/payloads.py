"""The tier of a pause that a graph raised by itself, from the hints in its payload."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from approvals.policy.currencies import names_another_currency
from approvals.policy.document import Policy
from approvals.policy.facts import as_cost
from approvals.policy.vocabulary import Tier, fold, plain_amount
from approvals.values.money import Money
from approvals.values.text import one_line


def tier_of_payload(policy: Policy, payload: Any) -> tuple[Tier, list[str]]:
    hints = payload if isinstance(payload, dict) else {}
    reasons = []
    if fold(hints.get("type")) == "full_review":
        reasons.append("The agent asks for a full review")
    if (score := _number(hints.get("risk_score"))) > policy.thresholds.full_above:
        reasons.append(f"The agent puts its risk at {score.normalize():f}")
    cost = _number(plain_amount(hints.get("cost"), policy.currency))
    if cost and names_another_currency(hints, policy.currency):
        reasons.append(
            f"Costs {Money(cost, '')}, and names another currency than {policy.currency}"
        )
    elif cost and cost >= policy.cost_bands.medium_below:
        reasons.append(f"Costs {policy.money(cost)}")
    elif not cost and isinstance(written := hints.get("cost"), str) and re.search("[1-9]", written):
        reasons.append(f"The agent puts its cost at {one_line(written, 40)}")
    return "full" if reasons else "quick", reasons


def _number(value: Any) -> Decimal:
    with suppress(ValueError):
        return as_cost(str(value).strip())
    return Decimal(0)
