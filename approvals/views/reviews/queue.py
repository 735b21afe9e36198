from functools import cache, partial

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from approvals.accounts import staffing
from approvals.core import policy_changes
from approvals.core.reviews.noticing import Noticed
from approvals.models import Review, SavedReason
from approvals.templatetags.display import time_left
from approvals.views.access import PageRequest, can_vote, readers_only
from approvals.views.forms.filters import HistoryFilters, QueueFilters
from approvals.views.live import render_live
from approvals.views.paging import page_of


@require_GET
def queue(request: PageRequest) -> HttpResponse:
    if not request.user.can_read:
        return redirect("runs")  # everyone lands here after logging in
    filters = QueueFilters(request.GET, request.user)
    page = page_of(request, filters.reviews().for_listing().prefetch_related("notes__author"))
    shown = [
        (
            r.pk,
            r.version,
            Noticed.all_of(r),
            r.escalated_at,
            r.reminded_at,
            r.approvers,
            r.opinion and r.opinion.has_ended,
            time_left(r),
        )
        for r in page.rows
    ]

    @cache
    def rows() -> list[tuple[Review, bool]]:
        """Each with whether it can be decided in its row. A poll that finds no news never asks."""
        return [(r, r.is_quick_to_decide and can_vote(request.user, r)) for r in page.rows]

    context = {"filters": filters, "page": page, "rows": rows, "saved": SavedReason.objects.all()}
    # Left uncalled, since a poll asks none of these.
    context["has_spot_checks"] = filters.visible.reviews().open_spot_checks().exists
    context["has_grants"] = filters.visible.grants().exists
    context["unseen"] = staffing.stuck_in_teams if request.user.is_staff else ()
    context["has_proposal"] = partial(policy_changes.waits_for, request.user)
    return render_live(request, "reviews/queue.html", context, shown=[page.total, shown])


@require_GET
@readers_only
def history(request: PageRequest) -> HttpResponse:
    filters = HistoryFilters(request.GET, request.user)
    page = page_of(request, filters.reviews().for_listing())
    context = {"filters": filters, "page": page}
    return render(request, "reviews/history.html" + ("#live" if request.htmx else ""), context)
