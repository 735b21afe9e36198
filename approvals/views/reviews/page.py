"""A review's own page."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from approvals.core import policy_changes
from approvals.core.errors import Conflict, Forbidden, Invalid, Refusal
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy
from approvals.core.reviews.decisions import (
    NeedsConfirmation,
    always_rerun,
    check_open,
    decide,
    withdraw_vote,
)
from approvals.core.reviews.lifecycle import find_review
from approvals.core.reviews.noticing import Noticed, Unnoticed, having_noticed
from approvals.core.reviews.permissions import why_not
from approvals.core.visibility import visibility_of
from approvals.models import PolicyProposal, Review, ReviewStatus, SavedReason, User, Verdict
from approvals.templatetags.display import time_left
from approvals.values.text import one_line
from approvals.views.access import PageRequest, reviewers_only
from approvals.views.drafts import ends_draft
from approvals.views.forms.agent_settings import settings_form_for
from approvals.views.forms.decision import DecisionForm, UnclearRefusal
from approvals.views.live import digest_of
from approvals.views.reviews.confirming import ask_to_confirm, being_confirmed, end_confirming
from approvals.views.reviews.evidence import Evidence
from approvals.views.reviews.navigation import onward_from, origin_of, with_filters
from approvals.views.reviews.preview import preview_of
from approvals.views.reviews.team import team_context


@require_http_methods(["GET", "POST"])
@ends_draft
def review(request: PageRequest, pk: UUID) -> HttpResponse:
    review = find_review(pk, request.user)
    if request.method == "GET":
        return _opened(request, review)
    form = DecisionForm(review, request.user, request.POST)
    try:
        check_open(review, form.version)
        if form.do == "settings":
            return _save_settings(request, review)
        if not form.decides:
            return _page(request, review, request.POST)
        decided = _decide(review, request.user, form)
        if form.do == "always" and active_policy().second_admin:
            messages.warning(request, "Declaring the tool resumable takes a second admin too.")
        return _go_on(request, decided, seen=review)
    except NeedsConfirmation as asked:
        return ask_to_confirm(request, asked.amount)
    except Refusal as refusal:
        still_asked = form.confirmed_amount if isinstance(refusal, Unnoticed) else ""
        review = find_review(pk, request.user)
        return _page(request, review, request.POST, refusal, to_confirm=still_asked)


def _opened(request: PageRequest, review: Review) -> HttpResponse:
    amount, posted = being_confirmed(request)
    if amount:
        try:
            check_open(review, int(posted["version"]))  # type: ignore[arg-type]
        except Conflict as conflict:
            return _page(request, review, posted, conflict)
    return _page(request, review, posted, to_confirm=amount)


def _save_settings(request: PageRequest, review: Review) -> HttpResponse:
    settings = settings_form_for(review, request.user, request.POST)
    if settings is None:
        raise Forbidden("Only an admin can set how an agent is answered.")
    if not settings.publish():
        return _page(request, review, request.POST, settings=settings)
    if isinstance(settings.submitted, PolicyProposal):
        messages.warning(request, policy_changes.outcome_of(settings.submitted))
    else:
        messages.success(request, "Saved, for this review and others like it.")
    return _back_to(request, review)


@transaction.atomic
def _decide(review: Review, user: User, form: DecisionForm) -> Review:
    ballot = form.ballot()
    if form.do == "always":
        lock_name("policy")  # before the review, as whatever else publishes a policy does
    with having_noticed(review.pk, user, form.noticed):
        if form.do == "always":
            return always_rerun(review, user, ballot)
        try:
            return decide(review.pk, user, ballot)
        except NeedsConfirmation as asked:
            # The button carries the amount it showed, so it cannot confirm one typed since.
            if form.confirmed_amount != asked.amount:
                raise
        return decide(review.pk, user, replace(ballot, confirm=True))


def _go_on(request: PageRequest, review: Review, seen: Review) -> HttpResponse:
    end_confirming(request)
    if review.is_open and request.user not in review.approvers:
        why = "it raised the risk" if review.tier != seen.tier else "it needs other approvers"
        messages.warning(request, f"Your edit is saved. It is not approved yet, because {why}.")
        return _back_to(request, review)
    outcome = "Your approval is in, and more are needed" if review.is_open else review.outcome
    if hasattr(review, "grant"):
        outcome = "Approved, with later calls like it"
    level = messages.INFO if review.status == ReviewStatus.REJECTED else messages.SUCCESS
    message = f"{outcome}: {one_line(str(review), 84)}"
    messages.add_message(request, level, message, extra_tags=review.run.get_absolute_url())
    if not request.user.can_review:
        return redirect(review.run)
    if review.is_spot_check and review.action and review.status == ReviewStatus.REJECTED:
        return redirect(review.action.incidents.all()[0])  # the one it has just opened
    return redirect(onward_from(request, review))


def _back_to(request: PageRequest, review: Review) -> HttpResponse:
    return redirect(with_filters(request, review.get_absolute_url()))


@require_POST
@reviewers_only
def withdraw(request: PageRequest, pk: UUID) -> HttpResponse:
    review = find_review(pk, request.user)
    try:
        withdraw_vote(review.pk, request.user)
    except Conflict as conflict:
        messages.warning(request, f"{conflict} Nothing was withdrawn.")
    else:
        messages.success(request, "Your approval is withdrawn.")
    return _back_to(request, review)


def _page(
    request: PageRequest,
    review: Review,
    posted: QueryDict,
    refusal: Refusal | None = None,
    *,
    to_confirm: str = "",
    settings: Any = None,
) -> HttpResponse:
    context = _context(request, review, posted, _digest(review))
    form, is_unnoticed = context["form"], isinstance(refusal, Unnoticed)
    if isinstance(refusal, Invalid):
        form.show_errors(refusal.errors)
    context |= {
        "refusal": None if isinstance(refusal, Invalid | UnclearRefusal) else refusal,
        "unclear_refusal": refusal if isinstance(refusal, UnclearRefusal) else None,
        "is_unnoticed": is_unnoticed,
        # A form that is only drawn again may leave a new note out of sight.
        "noticed": form.noticed if posted and not is_unnoticed else Noticed.all_of(review),
        "to_confirm": to_confirm,
        "origin": origin_of(request, review),
        "settings_form": settings or settings_form_for(review, request.user),
        "saved": SavedReason.objects.filter(tool__in=["", review.tool]),
    }
    status = refusal.status if refusal else 422 if settings else 200
    return render(request, "reviews/review.html", context, status=status)


def _context(request: PageRequest, review: Review, posted: QueryDict, seen: str) -> dict[str, Any]:
    """What the page and its live parts share."""
    user = request.user
    team = team_context(request, review) if user.can_read else {}
    has_approved = user in review.approvers
    cannot_approve, cannot_reject = why_not(user, review), why_not(user, review, Verdict.REJECT)
    has_form = review.is_open and not review.is_overdue and not cannot_reject
    controls = "approved" if has_approved else "reject" if cannot_approve else "all"
    context = {
        "run": review.run,
        "seen": seen,
        "evidence": Evidence(review, visibility_of(user), in_full="full" in request.GET),
        "has_approved": has_approved,
        "cannot_approve": cannot_approve,
        "cannot_reject": cannot_reject,
        "has_form": has_form,
        # The version and the controls that the page has. A poll never changes either.
        "drawn_version": review.version,
        "controls": controls if has_form else "none" if review.is_open else "closed",
    }
    return context | team | _form_context(review, user, posted)


def _form_context(review: Review, user: User, posted: QueryDict) -> dict[str, Any]:
    form, preview = DecisionForm(review, user, posted), None
    if review.is_open and posted:
        try:
            preview = preview_of(review, form)
        except Invalid as invalid:
            form.show_errors(invalid.errors)
    return {"review": review, "form": form, "preview": preview}


def _digest(review: Review) -> str:
    """Every change leaves an event. The fields cover one made since the review was read."""
    action = review.action and (review.action.status, review.action.held)
    fields = (review.status, review.version, review.claimed_by, review.escalated_at, action)
    last_event = review.run.events.values_list("pk").last()
    return digest_of([last_event, fields, review.expires_at, review.is_open and time_left(review)])


@require_POST
def preview(request: PageRequest, pk: UUID) -> HttpResponse:
    context = _form_context(find_review(pk, request.user), request.user, request.POST)
    return render(request, "reviews/preview.html#live", context)


@require_GET
def news(request: PageRequest, pk: UUID, version: int) -> HttpResponse:
    """Polled by an open page, for all that colleagues have done. It touches nothing typed."""
    review = find_review(pk, request.user)
    seen = _digest(review)
    if request.headers.get("Seen", seen) == seen:
        return HttpResponse(status=204)
    context, drawn = _context(request, review, QueryDict(), seen), request.headers.get("Controls")
    if drawn != context["controls"]:
        context["news"] = "What you can do here has changed."
    if drawn != "closed":
        try:
            check_open(review, version)
        except Conflict as conflict:
            context["news"] = conflict
    context |= {"drawn_version": version, "controls": drawn, "out_of_band": True}
    return render(request, "reviews/live.html#changes", context)
