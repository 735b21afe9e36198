"""How far an agent's second opinions can be trusted, and what threshold that supports."""

import json
from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from approvals.core.policies import active_policy
from approvals.core.visibility import visibility_of
from approvals.insights.second_opinion import suspension, usage
from approvals.insights.second_opinion.evidence import Evidence, evidence_for
from approvals.models import Run, Tool
from approvals.models.opinions import SIMULATED
from approvals.policy.cel.evaluation import may_match
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.vocabulary import fold
from approvals.views.access import PageRequest, admins_only, readers_only
from approvals.views.trade_offs import TICKS, line_of


@require_GET
@readers_only
def second_opinion(request: PageRequest) -> HttpResponse:
    policy = active_policy()
    limits = policy.second_opinion
    visible = visibility_of(request.user).opinions()
    opinions = visible if limits.model else visible.none()
    agents = usage.agents_in(opinions)
    asked = fold(request.GET.get("agent", ""))
    agent = next((name for name in agents if fold(name) == asked), next(iter(agents), ""))
    context: dict[str, object] = {
        "limits": limits,
        "agents": agents,
        "agent": agent,
        "is_simulated": limits.model == SIMULATED,
        "usage": usage.recent(opinions) if limits.model else None,
    }
    if visibility_of(request.user).hidden:  # a rule's name and misses may be another team's
        context["suspensions"] = ()
    if agent:
        reader = policy.reader_for(agent)
        evidence = evidence_for(agent, reader, float(limits.miss_at_most))
        context |= {
            "evidence": evidence,
            "laxer": _laxer_than(evidence),
            "reviews_missing": _reviews_missing(evidence, float(limits.blind_rate)),
            **_obstacles(agent, policy),
            "has_procedure": bool(policy.agent(agent).procedure),
            "has_earlier": opinions.filter(action__agent=agent).exclude(reader=reader).exists(),
            "condition": f"agent == {json.dumps(agent, ensure_ascii=False)} "
            f"&& second_opinion < {evidence.shown_threshold}",
        }
        if not visibility_of(request.user).hidden:
            passing = (rule for rule in policy.opinion_rules if rule.then == "auto")
            context["in_use"] = [r for r in passing if may_match(r.when, {"agent": agent})]
        if curve := evidence.trade_off:
            context |= {
                "lines": [("learned", "Second opinion", line_of(curve))],
                "rows": curve.points[2:-1:2],
                "ticks": TICKS,
                "advised_at": f"{100 * evidence.share_reviewed:.1f}" if evidence.spares else "",
            }
    return render(request, "calibration/second_opinion.html", context)


def _laxer_than(evidence: Evidence) -> Evidence | None:
    """With twice the bound, if that would spare clearly more."""
    laxer = replace(evidence, miss_at_most=min(2 * evidence.miss_at_most, 0.5))
    return laxer if laxer.spares and laxer.share_reviewed < evidence.share_reviewed - 0.05 else None


def _reviews_missing(evidence: Evidence, blind_rate: float) -> int:
    """0 where it is not known, or is just the number of blind decisions."""
    return round((evidence.decisions_missing or 0) / blind_rate) if 0 < blind_rate < 1 else 0


def _obstacles(agent: str, policy: Policy) -> dict[str, object]:
    """What would keep an exemption from applying."""
    tools = Tool.objects.filter(agent=agent, is_gone=False)
    calls = (Call(tool.name, {}, agent, declared=tool.declaration) for tool in tools)
    is_outside = Run.objects.filter(agent=agent, elsewhere=True, gateway=False).exists
    return {
        "undescribed": [call.tool for call in calls if not policy.declaration_for(call)],
        "needs_accounts": not policy.agent(agent).accounts and is_outside(),
    }


@require_POST
@admins_only
def resume(request: PageRequest, pk: int) -> HttpResponse:
    if suspension.resume(pk, request.user):
        messages.success(request, "The exemption applies again, and its misses are counted afresh.")
    return redirect("second_opinion")
