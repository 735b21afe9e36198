"""The list that a review was opened from: the way back to it, and its next review."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET

from approvals.core.reviews.lifecycle import find_review
from approvals.models import Review
from approvals.views.access import PageRequest, can_vote, readers_only
from approvals.views.forms.filters import HistoryFilters, QueueFilters, SpotCheckFilters

_LOOK_AHEAD = 50
_OF_ONE_PAGE = ("full", "confirm")


@dataclass(frozen=True)
class Origin:
    name: str
    address: str


def origin_of(request: HttpRequest, review: Review) -> Origin:
    if request.GET.get("from") == "run":
        return Origin("Run", review.run.get_absolute_url())
    if request.GET.get("from") == "history":
        return Origin("History", with_filters(request, reverse("history"), "from"))
    if review.is_spot_check:
        return Origin("Spot checks", with_filters(request, reverse("spot_checks")))
    return Origin("Queue", with_filters(request, reverse("queue")))


def with_filters(request: HttpRequest, path: str, *without: str) -> str:
    query = request.GET.copy()
    for name in (*_OF_ONE_PAGE, *without):
        query.pop(name, None)
    return f"{path}?{query.urlencode()}" if query else path


def onward_from(request: PageRequest, review: Review, *, forwards: bool = True) -> str:
    """The address of the next review in the list, or of the list itself at its end."""
    if request.GET.get("from") == "history":
        other, without = _next_closed(request, review, forwards), []
    else:
        other, without = _next_open(request, review, forwards), ["from", "page"]
    if other is None:
        return origin_of(request, review).address
    return with_filters(request, other.get_absolute_url(), *without)


@require_GET
@readers_only
def step_through(request: PageRequest, pk: UUID, forwards: bool) -> HttpResponse:
    return redirect(onward_from(request, find_review(pk, request.user), forwards=forwards))


def _next_closed(request: PageRequest, review: Review, forwards: bool) -> Review | None:
    if review.closed_at is None:
        return None
    reviews = HistoryFilters(request.GET, request.user).reviews().exclude(pk=review.pk)
    older = Q(closed_at__lt=review.closed_at) | Q(closed_at=review.closed_at, pk__lt=review.pk)
    return (reviews.filter(older) if forwards else reviews.exclude(older).reverse()).first()


def _next_open(request: PageRequest, review: Review, forwards: bool) -> Review | None:
    """The nearest review that this person can take, under the queue's filters. It wraps round."""
    user = request.user
    filters = (SpotCheckFilters if review.is_spot_check else QueueFilters)(request.GET, user)
    reviews = filters.reviews().exclude(pk=review.pk).for_listing()
    if not user.is_auditor:  # who takes none, and reads them all
        is_free = ~Q(claim_expires_at__gt=timezone.now()) | Q(assignee=user)
        reviews = reviews.routed_to(user).filter(is_free)
    later = filters.after(review)
    reviews, ahead = (reviews, later) if forwards else (reviews.reverse(), ~later)
    for stretch in (reviews.filter(ahead), reviews):
        for candidate in stretch[:_LOOK_AHEAD]:
            if not candidate.is_overdue and (user.is_auditor or can_vote(user, candidate)):
                return candidate
    return None
