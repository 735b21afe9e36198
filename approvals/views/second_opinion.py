"""How far an agent's second opinions can be trusted, and what threshold that supports."""

import json

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from approvals.core.policies import active_policy
from approvals.core.visibility import visibility_of
from approvals.insights.second_opinion import suspension, usage
from approvals.insights.second_opinion.evidence import evidence_for
from approvals.models.opinions import SIMULATED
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
            "has_procedure": bool(policy.agent(agent).procedure),
            "has_earlier": opinions.filter(action__agent=agent).exclude(reader=reader).exists(),
            "condition": f"agent == {json.dumps(agent, ensure_ascii=False)} "
            f"&& second_opinion < {evidence.shown_threshold}",
        }
        if curve := evidence.trade_off:
            context |= {
                "lines": [("learned", "Second opinion", line_of(curve))],
                "rows": curve.points[2:-1:2],
                "ticks": TICKS,
                "advised_at": f"{100 * evidence.share_reviewed:.1f}" if evidence.spares else "",
            }
    return render(request, "calibration/second_opinion.html", context)


@require_POST
@admins_only
def resume(request: PageRequest, pk: int) -> HttpResponse:
    if suspension.resume(pk, request.user):
        messages.success(request, "The exemption applies again, and its misses are counted afresh.")
    return redirect("second_opinion")
