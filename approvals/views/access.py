"""Who may see a page. Logging in is required by the middleware."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import user_passes_test
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.middleware import HtmxDetails

from approvals.core.errors import Forbidden
from approvals.core.reviews.permissions import why_not
from approvals.models import Review, User

View = Callable[..., HttpResponseBase]


class PageRequest(HttpRequest):
    user: User
    htmx: HtmxDetails


def _only(allowed: Callable[[User], bool], refusal: str) -> Callable[[View], View]:
    def check(user: Any) -> bool:
        if not allowed(user):
            raise Forbidden(refusal)
        return True

    return user_passes_test(check)


readers_only = _only(lambda user: user.can_read, "This is for reviewers, auditors and admins.")
reviewers_only = _only(lambda user: user.can_review, "This is for reviewers and admins.")
admins_only = _only(lambda user: user.is_staff, "Only an admin can do this.")


def can_vote(user: User, review: Review) -> bool:
    return user not in review.approvers and not why_not(user, review)


def go_back(request: HttpRequest) -> HttpResponse:
    return HttpResponseRedirect(way_back(request))


def way_back(request: HttpRequest) -> str:
    """The page that the form names, or else the one it was on."""
    sent = request.POST if request.method == "POST" else request.GET
    address = sent.get("back") or request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(address, {request.get_host()})
    return address if is_ours else reverse("queue")
