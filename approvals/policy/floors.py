"""Floors: everything that can only raise a tier."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from approvals.policy import expressions
from approvals.policy.document import Policy, Rule
from approvals.policy.facts import Facts
from approvals.policy.packs import pack_matches
from approvals.policy.vocabulary import Tier
from approvals.values.text import counted


@dataclass(frozen=True)
class Floor:
    tier: Tier
    reason: str
    rule: Rule | None = None
    independent: bool = False


def rule_floors(policy: Policy, variables: Mapping[str, Any]) -> Iterator[Floor]:
    for rule in policy.rules:
        try:
            if not rule.exempt and expressions.matches(rule.when, variables):
                yield Floor(rule.then, _demand(rule), rule)
        except expressions.ExpressionError as error:
            # It might have matched, so its approvers are asked for as well.
            yield Floor("full", f"The rule “{rule.name}” could not be checked: {error}", rule)


def fact_floors(policy: Policy, facts: Facts) -> Iterator[Floor]:
    for pack in dict.fromkeys(policy.compliance):
        for tier, reason in pack_matches(pack, facts):
            yield Floor(tier, reason, independent=True)
    if facts.confidence < policy.low_confidence_below:
        sure = int(facts.confidence * 100)
        yield Floor("quick", f"Low confidence: the agent is only {sure}% sure and needs guidance")


def _demand(rule: Rule) -> str:
    if rule.then == "deny":
        return f"The rule “{rule.name}” forbids it"
    demand = f"The rule “{rule.name}” asks for a {rule.then} review"
    if rule.approvals > 1 or rule.group:
        demand += f" by {counted(rule.approvals, 'approver')}"
    return f"{demand} from {rule.group}" if rule.group else demand
