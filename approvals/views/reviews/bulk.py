"""Decide quick reviews from the queue, one or many."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from approvals.models import Review, SavedReason, Verdict
from approvals.services.errors import Forbidden, Invalid, Refusal
from approvals.services.reviews.decisions import Ballot, check_open, decide
from approvals.services.reviews.lifecycle import find_review
from approvals.values.text import counted
from approvals.views.access import PageRequest, go_back, reviewers_only, way_back
from approvals.views.paging import PAGE_SIZE

Pick = tuple[Review, int]  # a review, and the version of it that was on the screen


@require_POST
@reviewers_only
def decide_picked(request: PageRequest) -> HttpResponse:
    """Decides at once, or first asks for what is missing: a confirmed amount, or a reason."""
    verdict, confirmed = request.POST.get("verdict", ""), "confirm" in request.POST
    if verdict not in (Verdict.APPROVE, Verdict.REJECT):
        raise Invalid({"verdict": "Choose approve or reject."})
    picks = _picks(request)
    if verdict == Verdict.APPROVE:
        reason = ""  # any that was typed is for a rejection
        must_ask = not confirmed and any(review.needs_confirmation for review, _ in picks)
    else:
        reason = request.POST.get("reason", "")
        must_ask = not reason.strip()

    asking, decided, problems = [], [], []
    for review, version in picks:
        try:
            check_open(review, version)
            if not review.is_quick_to_decide:
                raise Forbidden("This can be decided only from its own page.")
            if must_ask:
                asking.append(review)
            else:
                ballot = Ballot(verdict, version, reason, confirm=confirmed)
                decided.append(decide(review.pk, request.user, ballot))
        except Refusal as refusal:
            problems.append((review, refusal))
    _report(request, verdict, decided)
    if not (asking or problems):
        return go_back(request)
    context = {
        "verdict": verdict,
        "reason": reason,
        "saved": SavedReason.objects.all(),
        "asking": asking,
        "total": sum(review.action.cost for review in asking if review.action),
        "problems": problems,
        "back": way_back(request),
    }
    status = problems[0][1].status if problems else 200
    return render(request, "reviews/bulk.html", context, status=status)


def _picks(request: PageRequest) -> list[Pick]:
    picked = dict.fromkeys(request.POST.getlist("picked"))
    if not 0 < len(picked) <= PAGE_SIZE:
        raise Invalid({"picked": f"Select from 1 to {PAGE_SIZE} reviews."})
    try:
        keys = [(UUID(key[:36]), int(key[37:])) for key in picked]
    except ValueError:
        raise Invalid({"picked": "Each is a review's id, a colon and its version."}) from None
    return [(find_review(review_id, request.user), version) for review_id, version in keys]


def _report(request: PageRequest, verdict: str, decided: list[Review]) -> None:
    if decided:
        what = decided[0] if len(decided) == 1 else counted(len(decided), "review")
        waiting = sum(review.is_open for review in decided)
        more = f" Still waiting for another approver: {waiting}." if waiting else ""
        level = messages.INFO if verdict == Verdict.REJECT else messages.SUCCESS
        messages.add_message(request, level, f"{Verdict(verdict).label}: {what}.{more}")
