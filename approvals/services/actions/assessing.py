"""Look up the history that the evaluator needs, and ask it."""

from datetime import UTC, datetime
from decimal import ROUND_DOWN, Decimal
from itertools import takewhile
from typing import Any
from uuid import UUID

from django.db.models import Max, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from approvals.models import Action, PolicyVersion, Tool
from approvals.models.actions import REFUSED
from approvals.models.compiled import compiled_once
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration
from approvals.policy.trust import autonomy_of
from approvals.policy.vocabulary import rank
from approvals.services.locks import lock_name

_LONG_AGO = Value(datetime(2000, 1, 1, tzinfo=UTC))


def assess_action(action: Action, version: PolicyVersion) -> Assessment:
    """Call in the transaction that stores the result: its locks are what reserve a cap."""
    reading = evaluator.read(version.policy, action.call)
    costly = reading.facts.cost > 0
    context = Context(
        session_spend=_session_spend(action) if costly else Decimal(),
        cap_spend=_cap_spend(action, reading) if costly else {},
        **_trust_context(action, version, reading),
    )
    return evaluator.conclude(reading, context)


def assessment_fields(assessment: Assessment) -> dict[str, Any]:
    return {
        "assessed": assessment.to_json(),
        "tier": assessment.tier,
        "basis": assessment.basis,
        "score": assessment.score,
        "amount": assessment.facts.cost,
        "currency": "USD",
        "rate": 1,
        "cost": assessment.facts.cost,
        "cost_currency": "USD",
        "cap_key": assessment.cap_key,
        "confidence": assessment.facts.confidence.quantize(Decimal("0.01"), ROUND_DOWN),
        "floored": assessment.floored,
    }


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
    known = Tool.objects.filter(Q(name=tool) | Q(agent=agent, name=name))
    unseen = Tool(agent=agent, name=name)
    results = []
    for found in known or [unseen]:
        declared = found.declaration.overridden_by(facts) if found.declaration else facts
        call = Call(found.name, args, found.agent, on_behalf_of, declared, learned_risk)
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
        most = max(policy.autonomy.low_cost_approvals, policy.autonomy.limited_impact_approvals)
        approved = recent.filter(approved_at__isnull=False).order_by("-approved_at")[:most]
        earned["clean_approvals"] = len(list(takewhile(lambda a: not a.was_edited, approved)))
        earned["has_run_alone"] = recent.filter(tier="auto", basis__in=["score", "trust"]).exists()
    return earned


def _session_spend(action: Action) -> Decimal:
    return _dollars(sum(total for _, total in _unreviewed_spend(action.session, action.pk)))


@compiled_once
def _unreviewed_spend(session: str, other_than: UUID) -> QuerySet[Action, tuple[str, Decimal]]:
    """What has run alone since a person last approved something in the session."""
    others = Action.objects.filter(session=session).exclude(pk=other_than).order_by()
    last_approval = others.values("session").annotate(at=Max("approved_at")).values("at")
    unreviewed = others.filter(tier="auto", created_at__gt=Coalesce(last_approval, _LONG_AGO))
    spent = _spent(unreviewed.exclude(basis="exemption"))
    return spent.values("session").annotate(total=Sum("cost")).values_list("session", "total")


def _cap_spend(action: Action, reading: evaluator.Reading) -> dict[str, Decimal]:
    caps = {e.cap_key: e.rule.cap for e in reading.exemptions if e.cap_key and e.rule.cap}
    spend = {}
    for key in sorted(caps):
        lock_name(f"cap:{key}")
        since = timezone.now() - caps[key].within
        spent = _spent(Action.objects.filter(cap_key=key, created_at__gt=since))
        total = spent.exclude(pk=action.pk).aggregate(total=Sum("cost", default=0))["total"]
        spend[key] = _dollars(total)
    return spend


def _spent(actions: QuerySet[Action]) -> QuerySet[Action]:
    return actions.exclude(status__in=REFUSED, attempts=0)


def _dollars(total: Decimal | int) -> Decimal:
    return round(Decimal(total), 6)  # SQLite sums in floating point
