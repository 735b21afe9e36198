"""Changes to the policy that would have caught an incident."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, Decimal

from approvals.insights.calibration.following import Change, policy_of, rule_for
from approvals.insights.reassessing import reassess
from approvals.models import Action, Incident
from approvals.policy.assessment import Assessment
from approvals.policy.document import Policy
from approvals.policy.entries import Entries
from approvals.policy.vocabulary import plain_number, rank

MOST_ACTIONS = 200


def suspect_of(incident: Incident) -> Action | None:
    """Its action. For a whole run, the riskiest that ran, and first those that ran alone."""
    if incident.action or not incident.run:
        return incident.action
    ran = incident.run.actions.filter(attempts__gt=0).defer("replay", "result")
    riskiest = list(ran.order_by("-score", "-cost", "-created_at")[:MOST_ACTIONS])
    lowered = [a for a in riskiest if a.tier == "auto" and (a.basis != "score" or a.cost)]
    return next(iter(lowered or riskiest), None)


def proposals_for(incident: Incident, in_force: Entries, *, with_caps: bool = True) -> list[Change]:
    """Each is tried on the action, and kept only if it asks more than the policy in force.

    A lower cap tells what had been spent, which may be by other teams too.
    """
    if incident.run and incident.run.pruned_at:
        return []  # its arguments are gone
    action = suspect_of(incident)
    if action is None:
        change = _full_review(incident.agent, incident.tool) if incident.tool else None
        return [change] if change and change.key not in in_force else []
    policy = policy_of(in_force)
    now = reassess(policy, action)
    if _strictness(now) > _strictness(action.assessment):
        return []
    return [
        change
        for change in _candidates(action, now, policy, in_force, with_caps=with_caps)
        if _strictness(reassess(change.applied_to(in_force), action)) > _strictness(now)
    ]


def _strictness(assessment: Assessment) -> tuple[int, int]:
    approvers = max((demand.count for demand in assessment.approvers), default=1)
    return rank(assessment.tier), 0 if assessment.tier == "deny" else approvers


def _candidates(
    action: Action, now: Assessment, policy: Policy, in_force: Entries, *, with_caps: bool
) -> Iterator[Change]:
    agent, tool, cost = action.agent, action.tool, now.facts.cost
    if now.tier == "full":
        also = f"cost >= {plain_number(cost)}" if cost else ""
        amount = f" from {policy.money(cost)}" if cost else ""
        words = f"Have two people approve {tool}{amount}."
        yield rule_for("two-approvers", agent, tool, words, also, then="full", approvals=2)
        return
    yield _full_review(agent, tool)
    if not (cost and with_caps):
        return
    rule = next((r for r in policy.rules if r.name in now.rules and r.cap), None)
    if rule and rule.cap and now.cap_keys:
        total = _just_under((now.context.cap_spend.get(now.cap_keys[0]) or 0) + cost)
        key = f"rules.{rule.name}"
        value = in_force[key] | {"cap": in_force[key]["cap"] | {"total": plain_number(total)}}
        was = policy.money(rule.cap.total)
        words = f"Lower the cap of “{rule.name}” from {was} to {policy.money(total)}."
        yield Change(key, value, words)
    else:
        total = _just_under((now.context.session_spend or 0) + cost)
        was = policy.money(policy.session_spend_cap)
        words = f"Lower every session's spend cap from {was} to {policy.money(total)}."
        yield Change("session_spend_cap", plain_number(total), words)


def _full_review(agent: str, tool: str) -> Change:
    words = f"Give every call of {tool}{f' by {agent}' if agent else ''} a full review."
    return rule_for("review", agent, tool, words, then="full")


def _just_under(amount: Decimal) -> Decimal:
    step = Decimal(1) if amount > 1 else Decimal("0.01")
    return amount.quantize(step, ROUND_CEILING) - step
