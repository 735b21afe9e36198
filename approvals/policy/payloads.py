"""The tier of a pause that a graph raised by itself, from the hints in its payload."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from approvals.policy.document import Policy
from approvals.policy.facts import as_cost
from approvals.policy.vocabulary import Tier, fold
from approvals.values.text import dollars


def tier_of_payload(policy: Policy, payload: Any) -> tuple[Tier, list[str]]:
    hints = payload if isinstance(payload, dict) else {}
    reasons = []
    if fold(hints.get("type")) == "full_review":
        reasons.append("The agent asks for a full review")
    if (score := _number(hints.get("risk_score"))) > policy.thresholds.full_above:
        reasons.append(f"The agent puts its risk at {score.normalize():f}")
    if (cost := _number(hints.get("cost"))) >= policy.cost_bands.medium_below and cost:
        reasons.append(f"Costs {dollars(cost)}")
    return "full" if reasons else "quick", reasons


def _number(value: Any) -> Decimal:
    with suppress(ValueError):
        return as_cost(str(value).strip().lstrip("$").replace(",", ""))
    return Decimal(0)
