"""Look up the history that the evaluator needs, and ask it."""

from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_DOWN, Decimal
from typing import Any

from django.db.models import Q

from approvals.core import grants
from approvals.core.actions import counting
from approvals.core.actions.counting import StoredPast
from approvals.models import Action, PolicyVersion, Run, Suspension, Tool
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration
from approvals.policy.past import context_for
from approvals.policy.trust import TrackRecord, autonomy_of
from approvals.policy.vocabulary import rank
from approvals.values.secrets import HIDDEN


def assess_action(action: Action, version: PolicyVersion, *, is_new: bool = False) -> Assessment:
    """Call in the transaction that stores the result: its locks are what reserve a cap."""
    reading = evaluator.read(version.policy, action.call)
    context = context_for(reading, StoredPast(action, version))
    if action.second_opinion is not None:
        suspended = Suspension.objects.among(version.policy.passing_on_opinion)
        context = replace(context, suspended=suspended)
    if action.run.gateway:
        tool = Tool.objects.filter(agent=action.agent, name=action.tool)
        context = replace(context, tool_changed=tool.exclude(changed_definition=None).exists())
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


def set_assessment(action: Action, assessment: Assessment) -> list[str]:
    """Returns the names of the fields that it has set, unsaved."""
    facts, grant = assessment.facts, assessment.context.grant
    confidence = facts.confidence.quantize(Decimal("0.01"), ROUND_DOWN)
    action.assessment = assessment = without_secrets(assessment, action.run)
    fields = {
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
    for name, value in fields.items():
        setattr(action, name, value)
    return [*fields]


def without_secrets(assessment: Assessment, run: Run) -> Assessment:
    """A reason may quote an argument."""
    quoting = [[*assessment.reasons], dict(assessment.unknown_facts)]
    reasons, unknown = run.secrets.blank(quoting, HIDDEN)
    return replace(assessment, reasons=tuple(reasons), unknown_facts=unknown)


def store_assessment(action: Action, assessment: Assessment) -> None:
    action.save(update_fields=set_assessment(action, assessment))
    action.charges.all().delete()
    counting.charge((action, key) for key in assessment.cap_keys)


def try_call(
    policy: Policy,
    tool: str,
    args: dict[str, Any],
    *,
    facts: Declaration | None = None,
    on_behalf_of: str = "",
    context: Context | None = None,
    learned_risk: float | None = None,
    second_opinion: float | None = None,
    knows_of: Callable[[str], bool] = lambda _: True,
) -> Assessment:
    """Assess a call that nobody made. `facts` stand in for those that the tool declares.

    `tool` is a name or `agent.tool`. Where agents share a name, the strictest result counts.
    """
    agent, _, name = tool.rpartition(".")
    known = Tool.objects.filter(Q(name=tool) | Q(agent__iexact=agent.strip(), name=name))
    unseen = Tool(agent=agent if knows_of(agent) else "", name=name)
    results = []
    for found in [each for each in known if knows_of(each.agent)] or [unseen]:
        declared = found.declaration.overridden_by(facts) if found.declaration else facts
        is_outside = not found.schema  # a worker would have stored one
        call = Call(found.name, args, found.agent, on_behalf_of, declared, learned_risk, is_outside)
        call = replace(call, second_opinion=second_opinion)
        changed = found.changed_definition is not None
        results.append(
            evaluator.assess(policy, call, replace(context or Context(), tool_changed=changed))
        )
    return max(results, key=lambda result: (rank(result.tier), result.score))
