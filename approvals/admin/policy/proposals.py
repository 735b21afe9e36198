"""The policies that wait for a second admin."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET, require_POST

from approvals.admin.base import admin_of, render_page
from approvals.admin.policy.backtesting import UNWARNED, incident_context, was_warned_of
from approvals.admin.policy.publishing import after_submitting
from approvals.core import policies, policy_changes
from approvals.core.errors import Refusal
from approvals.models import PolicyProposal, PolicyVersion
from approvals.policy.entries import entries_of
from approvals.policy.validation import InvalidPolicy
from approvals.policy.wording import diff_rows, explain


@require_GET
def proposals(request: HttpRequest) -> HttpResponse:
    shown = [_shown(request, proposal) for proposal in PolicyProposal.objects.all()]
    return render_page(request, "policy/proposals", "Proposals", proposals=shown)


def _shown(request: HttpRequest, proposal: PolicyProposal) -> dict[str, Any]:
    old, new = PolicyVersion.objects.get(pk=proposal.replaces).policy, proposal.policy
    rows = diff_rows(
        entries_of(old),
        entries_of(new),
        lambda key: proposal.authors.get(key, proposal.proposed_by),
    )
    return incident_context(new) | {
        "proposal": proposal,
        "rows": rows,
        "warnings": explain(policies.warnings_for(new), entries_of(new)),
        "obstacle": policy_changes.why_not_agree(admin_of(request), proposal),
    }


@require_POST
def settle(request: HttpRequest, pk: int) -> HttpResponse:
    try:
        proposal = policy_changes.find_proposal(pk)
        if "drop" in request.POST:
            policy_changes.drop(pk, admin_of(request))
            messages.success(request, "Dropped the proposal. The draft is as it was.")
        elif not was_warned_of(request, incident_context(proposal.policy)["regressions"]):
            messages.error(request, f"Nothing was published. {UNWARNED}")
        else:
            return after_submitting(request, policy_changes.agree(pk, admin_of(request)))
    except (Refusal, InvalidPolicy) as refusal:
        messages.error(request, f"Nothing was published. {refusal}")
    return redirect("admin:policy_proposals")
