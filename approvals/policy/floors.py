"""Floors: everything that can only raise a tier."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from approvals.policy.cel.evaluation import Doubt, TurnsOnCase, Variables, matches, may_match
from approvals.policy.cel.syntax import ExpressionError, reads
from approvals.policy.compliance_packs import pack_matches
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Facts
from approvals.policy.rows import Rule
from approvals.policy.vocabulary import Tier
from approvals.values.schemas import schema_errors
from approvals.values.text import counted, one_line


@dataclass(frozen=True)
class Floor:
    tier: Tier
    reason: str
    rule: Rule | None = None
    independent: bool = False


def rule_floors(policy: Policy, call: Call, variables: Variables) -> Iterator[Floor]:
    is_vouched_for = policy.vouches_for(call)
    for rule in (rule for rule in policy.rules if not rule.exempt):
        if floor := _floor_of(rule, variables):
            yield floor
        elif not is_vouched_for and _spares_the_named_agent(rule, variables):
            yield _near_match(rule, "the policy does not list the caller's account for this agent")


def _floor_of(rule: Rule, variables: Variables) -> Floor | None:
    matched = Floor(rule.then, _demand(rule), rule)
    try:
        return matched if matches(rule.when, variables) else None
    except ExpressionError as error:
        with suppress(ExpressionError):
            if matches(rule.when, variables, Doubt.NONE):
                return matched
        if not isinstance(error, TurnsOnCase):
            # It might have matched, so its approvers are asked for as well.
            return Floor("full", f"The rule “{rule.name}” could not be checked: {error}", rule)
        return matched if _turns_on_the_person(rule, variables) else _near_match(rule, str(error))


def _turns_on_the_person(rule: Rule, variables: Variables) -> bool:
    """A person is the same person in capitals."""
    try:
        return matches(rule.when, variables, Doubt.PERSON)
    except ExpressionError as error:
        return isinstance(error, TurnsOnCase)


def _spares_the_named_agent(rule: Rule, variables: Variables) -> bool:
    """As `agent != "billing"` does."""
    return reads(rule.when, "agent") and may_match(rule.when, {**variables, "agent": ""})


def _near_match(rule: Rule, why: str) -> Floor:
    tier: Tier = "full" if rule.then == "deny" else rule.then
    verb = "forbid" if rule.then == "deny" else "hold"
    return Floor(tier, f"The rule “{rule.name}” may {verb} it: {why}", rule)


def schema_floors(policy: Policy, call: Call) -> Iterator[Floor]:
    """A hosted tool checks its own arguments."""
    schema = policy.args_schema(call, as_named=False) if call.is_outside else None
    errors = schema_errors(schema, call.args, "args") if schema else {}
    for place, problem in list(errors.items())[:3]:
        cause = f"{one_line(place, 80)}: {problem.rstrip('.')}"
        yield Floor("full", f"It does not fit the tool's schema at {cause}")


def fact_floors(policy: Policy, facts: Facts) -> Iterator[Floor]:
    for pack in dict.fromkeys(policy.compliance):
        for tier, reason in pack_matches(pack, facts):
            yield Floor(tier, reason, independent=True)
    if facts.confidence < policy.low_confidence_below and "confidence" in facts.assumed:
        least = int(policy.low_confidence_below * 100)
        yield Floor("quick", f"The policy asks for {least}% confidence, and none is stated")
    elif facts.confidence < policy.low_confidence_below:
        sure = int(facts.confidence * 100)
        yield Floor("quick", f"Low confidence: the agent is only {sure}% sure and needs guidance")


def _demand(rule: Rule) -> str:
    if rule.then == "deny":
        return f"The rule “{rule.name}” forbids it"
    demand = f"The rule “{rule.name}” asks for a {rule.then} review"
    if rule.approvals > 1 or rule.group:
        demand += f" by {counted(rule.approvals, 'approver')}"
    return f"{demand} from {rule.group}" if rule.group else demand
