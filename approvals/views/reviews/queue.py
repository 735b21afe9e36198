from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET

from approvals.models import Review, SavedReason
from approvals.templatetags.display import time_left
from approvals.views.access import PageRequest, can_vote, reviewers_only
from approvals.views.forms.filters import HistoryFilters, QueueFilters, SpotCheckFilters
from approvals.views.live import render_live
from approvals.views.paging import page_of

_LOOK_AHEAD = 50


@require_GET
def queue(request: PageRequest) -> HttpResponse:
    if not request.user.can_review:
        return redirect("runs")  # everyone lands here after logging in
    filters = QueueFilters(request.GET, request.user)
    page = page_of(request, filters.reviews().for_listing())
    rows = [(r, r.is_quick_to_decide and can_vote(request.user, r)) for r in page.rows]
    shown = [
        (r.pk, r.version, r.claimed_by, r.escalated_at, r.reminded_at, r.approvers, time_left(r))
        for r in page.rows
    ]
    context = {"filters": filters, "page": page, "rows": rows, "saved": SavedReason.objects.all()}
    context["has_spot_checks"] = Review.objects.open_spot_checks().exists  # not asked by a poll
    return render_live(request, "reviews/queue.html", context, shown=[page.total, shown])


@require_GET
@reviewers_only
def history(request: PageRequest) -> HttpResponse:
    filters = HistoryFilters(request.GET, request.user)
    context = {"filters": filters, "page": page_of(request, filters.reviews().for_listing())}
    return render(request, "reviews/history.html" + ("#live" if request.htmx else ""), context)


def neighbour(request: PageRequest, review: Review, *, forwards: bool = True) -> Review | None:
    """The nearest review that this person can take, under the queue's filters. It wraps round."""
    user = request.user
    filters = (SpotCheckFilters if review.is_spot_check else QueueFilters)(request.GET, user)
    reviews = (
        filters.reviews()
        .routed_to(user)
        .filter(~Q(claim_expires_at__gt=timezone.now()) | Q(assignee=user))
        .exclude(pk=review.pk)
        .for_listing()
    )
    later = filters.after(review)
    reviews, ahead = (reviews, later) if forwards else (reviews.reverse(), ~later)
    for stretch in (reviews.filter(ahead), reviews):
        for candidate in stretch[:_LOOK_AHEAD]:
            if not candidate.is_overdue and can_vote(user, candidate):
                return candidate
    return None
