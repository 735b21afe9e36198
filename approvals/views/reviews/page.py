"""A review's own page."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from approvals.models import Review, ReviewStatus, SavedReason, Verdict
from approvals.services.errors import Conflict, Forbidden, Invalid, Refusal
from approvals.services.reviews.decisions import NeedsConfirmation, check_open, decide
from approvals.services.reviews.lifecycle import find_review
from approvals.services.reviews.permissions import why_not
from approvals.services.reviews.reruns import always_rerun
from approvals.values.text import one_line
from approvals.views.access import PageRequest, reviewers_only
from approvals.views.forms.agent_settings import settings_form_for
from approvals.views.forms.decision import DecisionForm
from approvals.views.reviews.evidence import Evidence
from approvals.views.reviews.preview import preview_of
from approvals.views.reviews.queue import neighbour
from approvals.views.reviews.team import team_context


@require_http_methods(["GET", "POST"])
def review(request: PageRequest, pk: UUID) -> HttpResponse:
    review = find_review(pk, request.user)
    if request.method == "GET":
        return _page(request, review)
    form = DecisionForm(review, request.user, request.POST)
    try:
        check_open(review, form.version)
        if form.do == "settings":
            return _save_settings(request, review)
        if not form.decides:
            return _page(request, review)
        return _go_on(request, _decide(request, review, form), seen=review)
    except Refusal as refusal:
        return _page(request, find_review(pk, request.user), refusal)


def _save_settings(request: PageRequest, review: Review) -> HttpResponse:
    settings = settings_form_for(review, request.user, request.POST)
    if settings is None:
        raise Forbidden("Only an admin can set how an agent is answered.")
    if not settings.publish():
        return _page(request, review, settings=settings)
    messages.success(request, "Saved, for this review and others like it.")
    return _redirect(request, review.get_absolute_url())


def _decide(request: PageRequest, review: Review, form: DecisionForm) -> Review:
    ballot = form.ballot()
    if form.do == "always":
        return always_rerun(review, request.user, ballot)
    try:
        return decide(review.pk, request.user, ballot)
    except NeedsConfirmation as asked:
        # The button carries the amount it showed, so it cannot confirm one typed since.
        if form.do != f"confirm:{asked.amount}":
            raise
    return decide(review.pk, request.user, replace(ballot, confirm=True))


def _go_on(request: PageRequest, review: Review, seen: Review) -> HttpResponse:
    if review.is_open and request.user not in review.approvers:
        why = "it raised the risk" if review.tier != seen.tier else "it needs other approvers"
        messages.warning(request, f"Your edit is saved. It is not approved yet, because {why}.")
        return _redirect(request, review.get_absolute_url())
    outcome = "Your approval is in, and more are needed" if review.is_open else review.outcome
    level = messages.INFO if review.status == ReviewStatus.REJECTED else messages.SUCCESS
    message = f"{outcome}: {one_line(str(review), 84)}"
    messages.add_message(request, level, message, extra_tags=review.run.get_absolute_url())
    if not request.user.can_review:
        return redirect(review.run)
    if review.is_spot_check and review.action and review.status == ReviewStatus.REJECTED:
        return redirect(review.action.incidents.all()[0])  # the one it has just opened
    following = neighbour(request, review)
    return _redirect(request, following.get_absolute_url() if following else _list_of(review))


def _list_of(review: Review) -> str:
    return reverse("spot_checks" if review.is_spot_check else "queue")


def _redirect(request: PageRequest, path: str) -> HttpResponse:
    """Keeps the queue's filters."""
    query = request.GET.copy()
    for name in ("page", "full"):
        query.pop(name, None)
    return redirect(f"{path}?{query.urlencode()}" if query else path)


def _page(
    request: PageRequest, review: Review, refusal: Refusal | None = None, settings: Any = None
) -> HttpResponse:
    user, in_full = request.user, "full" in request.GET
    context = _form_context(request, review)
    if isinstance(refusal, NeedsConfirmation):
        context["to_confirm"], refusal = refusal.amount, None
    elif isinstance(refusal, Invalid):
        context["form"].show_errors(refusal.errors)
    cannot_reject = why_not(user, review, Verdict.REJECT)
    context |= {
        "refusal": None if isinstance(refusal, Invalid) else refusal,
        "evidence": Evidence(review, in_full=in_full),
        "settings_form": settings or settings_form_for(review, user),
        "has_approved": user in review.approvers,
        "cannot_approve": why_not(user, review),
        "cannot_reject": cannot_reject,
        "has_form": review.is_open and not review.is_overdue and not cannot_reject,
        "saved": SavedReason.objects.filter(tool__in=["", review.tool]),
        **(team_context(request, review) if user.can_review else {}),
    }
    status = refusal.status if refusal else 422 if settings else 200
    return render(request, "reviews/review.html", context, status=status)


def _form_context(request: PageRequest, review: Review) -> dict[str, Any]:
    form, preview = DecisionForm(review, request.user, request.POST), None
    if review.is_open and request.POST:
        try:
            preview = preview_of(review, form)
        except Invalid as invalid:
            form.show_errors(invalid.errors)
    return {"review": review, "form": form, "preview": preview}


@require_POST
def preview(request: PageRequest, pk: UUID) -> HttpResponse:
    context = _form_context(request, find_review(pk, request.user))
    return render(request, "reviews/preview.html#live", context)


@require_GET
def news(request: PageRequest, pk: UUID, version: int) -> HttpResponse:
    """Polled by an open page, to say that someone else got there first. It touches no form."""
    review = find_review(pk, request.user)
    try:
        check_open(review, version)
    except Conflict as conflict:
        return render(request, "reviews/review.html#news", {"review": review, "news": conflict})
    return HttpResponse(status=204)


@require_GET
@reviewers_only
def step_through(request: PageRequest, pk: UUID, forwards: bool) -> HttpResponse:
    review = find_review(pk, request.user)
    other = neighbour(request, review, forwards=forwards)
    return _redirect(request, other.get_absolute_url() if other else _list_of(review))
