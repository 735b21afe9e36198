"""The list of what reviewers have let run without asking again."""

from collections.abc import Mapping
from typing import Any

from django.contrib import messages
from django.db.models import Count, Exists, OuterRef, Q, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from approvals.core import grants
from approvals.core.errors import NotFound
from approvals.core.policies import active_policy
from approvals.core.visibility import visibility_of
from approvals.models import Grant
from approvals.models.actions import REFUSED
from approvals.policy import evaluator
from approvals.policy.document import Policy
from approvals.views.access import PageRequest, readers_only, reviewers_only
from approvals.views.forms.grant import shared_in_words
from approvals.views.paging import page_of


@require_GET
@readers_only
def listing(request: PageRequest) -> HttpResponse:
    policy, counts = active_policy(), ~Q(actions__status__in=REFUSED, actions__attempts=0)
    visible = visibility_of(request.user).grants()
    found = visible.select_related("given_by", "review__run", "review__action").annotate(
        is_live=Exists(Grant.objects.in_force().filter(pk=OuterRef("pk"))),
        calls=Count("actions", filter=counts),
        spent=Sum("actions__cost", filter=counts, default=0),
    )
    page = page_of(request, found.order_by("-is_live", "-pk"))
    rows = [_row(grant, policy) for grant in page.rows]
    return render(request, "grants/list.html", {"page": page, "rows": rows})


def _row(grant: Grant, policy: Policy) -> dict[str, Any]:
    """With the limits that apply now, which a later policy may have cut back."""
    call = grant.approved.call
    limits = policy.grant_limits(call) if grant.currency == policy.currency else None
    if limits is None:
        return {"grant": grant, "total": grant.total}
    subject = grants.shared_value(limits, evaluator.read(policy, call))
    return {
        "grant": grant,
        "total": min(grant.total, limits.total),
        "ends": (ends := min(grant.expires_at, grant.created_at + limits.within)),
        "is_allowed": ends > timezone.now(),
        "shared": shared_in_words(limits),
        "subject": _as_proposed(subject or "", grant.approved.args),
    }


def _as_proposed(subject: str, args: Mapping[str, Any]) -> str:
    """Only the parts that the masked arguments show, so that no secret appears."""
    written = {str(value).strip().casefold(): str(value) for value in args.values()}
    return ", ".join(written[part] for part in subject.splitlines() if part in written)


@require_POST
@reviewers_only
def revoke(request: PageRequest, pk: int) -> HttpResponse:
    if not visibility_of(request.user).grants().filter(pk=pk).exists():
        raise NotFound("There is no such grant.")
    grants.revoke(pk, request.user)
    messages.success(request, "Revoked. Such calls wait for a review again.")
    return redirect("grants")
