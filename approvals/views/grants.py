"""The list of what reviewers have let run without asking again."""

from django.contrib import messages
from django.db.models import Count, Exists, OuterRef, Q, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from approvals.models import Grant
from approvals.models.actions import REFUSED
from approvals.services import grants
from approvals.services.policies import active_policy
from approvals.views.access import PageRequest, reviewers_only
from approvals.views.forms.grant import shared_in_words
from approvals.views.paging import page_of


@require_GET
@reviewers_only
def listing(request: PageRequest) -> HttpResponse:
    policy, counts = active_policy(), ~Q(actions__status__in=REFUSED, actions__attempts=0)
    found = Grant.objects.select_related("given_by", "review__run", "review__action").annotate(
        is_live=Exists(Grant.objects.in_force().filter(pk=OuterRef("pk"))),
        calls=Count("actions", filter=counts),
        spent=Sum("actions__cost", filter=counts, default=0),
    )
    page = page_of(request, found.order_by("-is_live", "-pk"))
    limits = ((grant, policy.grant_limits(grant.approved.call)) for grant in page.rows)
    rows = [(grant, bool(allowed), shared_in_words(allowed)) for grant, allowed in limits]
    return render(request, "grants/list.html", {"page": page, "rows": rows})


@require_POST
@reviewers_only
def revoke(request: PageRequest, pk: int) -> HttpResponse:
    grants.revoke(pk, request.user)
    messages.success(request, "Revoked. Such calls wait for a review again.")
    return redirect("grants")
