"""Look up the history that the evaluator needs, and ask it."""

from dataclasses import replace
from decimal import ROUND_DOWN, Decimal
from itertools import takewhile
from typing import Any

from django.db.models import Q

from approvals.models import Action, PolicyVersion, Tool
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration
from approvals.policy.trust import (
    APPROVALS_REMEMBERED,
    TrackRecord,
    autonomy_of,
    has_approved_numbers,
)
from approvals.policy.vocabulary import rank
from approvals.services import grants
from approvals.services.actions import spending


def assess_action(action: Action, version: PolicyVersion, *, is_new: bool = False) -> Assessment:
    """Call in the transaction that stores the result: its locks are what reserve a cap."""
    reading = evaluator.read(version.policy, action.call)
    costly = reading.facts.cost > 0
    context = Context(
        session_spend=spending.session_spend(version.policy, action) if costly else Decimal(),
        cap_spend=spending.cap_spend(action, reading) if costly else {},
        **_trust_context(action, version, reading),
    )
    assessment = evaluator.conclude(reading, context)
    may_be_granted = is_new and assessment.tier != "auto" and not reading.floors
    if may_be_granted and (grant := grants.covering(action, reading)):
        return evaluator.conclude(reading, replace(context, grant=grant))
    return assessment


def context_then(action: Action, policy: Policy) -> Context:
    """The trust and spend that the action met when it was assessed, under another policy."""
    context = action.assessment.context
    if record := (action.trust_snapshot or {}).get("track_record"):
        return replace(context, autonomy=autonomy_of(policy, TrackRecord(**record))[0])
    return context


def assessment_fields(assessment: Assessment) -> dict[str, Any]:
    facts, grant = assessment.facts, assessment.context.grant
    confidence = facts.confidence.quantize(Decimal("0.01"), ROUND_DOWN)
    return {
        "assessed": assessment.to_json(),
        "tier": assessment.tier,
        "basis": assessment.basis,
        "score": assessment.score,
        "amount": facts.amount,
        "currency": facts.currency,
        "rate": facts.rate,
        "cost": facts.cost,
        "cost_currency": facts.cost_currency,
        "grant_id": grant.id if grant and assessment.basis == "grant" else None,
        "confidence": None if "confidence" in facts.assumed else confidence,
        "floored": assessment.floored,
    }


def store_assessment(action: Action, assessment: Assessment, **fields: Any) -> None:
    """For an action that is already stored. Call with its run locked."""
    action.update(**assessment_fields(assessment), **fields)
    action.assessment = assessment
    action.charges.all().delete()
    spending.charge(action, assessment.cap_keys)


def try_call(
    policy: Policy,
    tool: str,
    args: dict[str, Any],
    *,
    facts: Declaration | None = None,
    on_behalf_of: str = "",
    context: Context | None = None,
    learned_risk: float | None = None,
) -> Assessment:
    """Assess a call that nobody made. `facts` stand in for those that the tool declares.

    `tool` is a name or `agent.tool`. Where agents share a name, the strictest result counts.
    """
    agent, _, name = tool.rpartition(".")
    known = Tool.objects.filter(Q(name=tool) | Q(agent__iexact=agent.strip(), name=name))
    unseen = Tool(agent=agent, name=name)
    results = []
    for found in known or [unseen]:
        declared = found.declaration.overridden_by(facts) if found.declaration else facts
        is_outside = not found.schema  # a worker would have stored one
        call = Call(found.name, args, found.agent, on_behalf_of, declared, learned_risk, is_outside)
        results.append(evaluator.assess(policy, call, context))
    return max(results, key=lambda result: (rank(result.tier), result.score))


def _trust_context(
    action: Action, version: PolicyVersion, reading: evaluator.Reading
) -> dict[str, Any]:
    trust, policy = action.trust, version.policy
    if trust is None or not policy.autonomy.enabled:
        return {}
    earned: dict[str, Any] = {"autonomy": autonomy_of(policy, trust.record)[0]}
    is_quick = policy.thresholds.auto_below <= reading.score <= policy.thresholds.full_above
    if is_quick and not trust.open_incidents:
        recent = Action.objects.exclude(pk=action.pk).filter(
            trust=trust,
            agent=action.agent,
            tool=action.tool,
            policy_version=version,
            created_at__gt=trust.reset_at,
        )
        approved = recent.filter(approved_at__isnull=False).order_by("-approved_at")
        approved = approved.only("args", "proposed_args")
        most = max(policy.autonomy.low_cost_approvals, policy.autonomy.limited_impact_approvals)
        clean = takewhile(lambda earlier: not earlier.was_edited, approved[:most])
        earned["clean_approvals"] = len(list(clean))
        earned["has_run_alone"] = recent.filter(tier="auto", basis__in=["score", "trust"]).exists()
        if reading.facts.amount is None:
            earlier = approved.values_list("args", flat=True)[:APPROVALS_REMEMBERED]
            earned["has_approved_numbers"] = has_approved_numbers(reading.unscored_args, earlier)
    return earned
