"""Decide quick reviews from the queue, one or many."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

from django.contrib import messages
from django.db.models import prefetch_related_objects
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods

from approvals.core.errors import Forbidden, Invalid, Refusal
from approvals.core.reviews.decisions import Ballot, check_open, decide
from approvals.core.reviews.lifecycle import find_review
from approvals.core.reviews.noticing import Noticed, Unnoticed, having_noticed
from approvals.models import Review, SavedReason, User, Verdict
from approvals.values.money import Money
from approvals.values.text import counted
from approvals.views.access import PageRequest, go_back, reviewers_only, way_back
from approvals.views.drafts import AskFirst, ends_draft
from approvals.views.paging import PAGE_SIZE

Problem = tuple[Review, Refusal]


@dataclass(frozen=True)
class Pick:
    """A review, and what was on the screen of it."""

    review: Review
    version: int
    noticed: Noticed

    def check(self) -> None:
        check_open(self.review, self.version)
        if not self.review.is_quick_to_decide:
            raise Forbidden("This can be decided only from its own page.")

    def decide(self, user: User, verdict: str, reason: str, *, confirm: bool) -> Review:
        self.check()
        with having_noticed(self.review.pk, user, self.noticed):
            ballot = Ballot(verdict, self.version, reason, confirm=confirm)
            return decide(self.review.pk, user, ballot)


@require_http_methods(["GET", "POST"])
@reviewers_only
@ends_draft
def decide_picked(request: PageRequest) -> HttpResponse:
    """Decides at once, or first asks for what is missing: a confirmed amount, or a reason."""
    if request.method == "GET":
        return _ask(request) if request.GET else redirect("queue")
    verdict, picks = _read(request.POST, request.user)
    confirmed = "confirm" in request.POST
    if verdict == Verdict.APPROVE:
        reason = ""  # any that was typed is for a rejection
        must_ask = not confirmed and any(pick.review.needs_confirmation for pick in picks)
    else:
        reason = request.POST.get("reason", "")
        must_ask = not reason.strip()
    if must_ask and _sorted_out(picks)[0]:
        # At an address of its own, so that Back and reload send no form again.
        picked = [f"{pick.review.pk}:{pick.version}" for pick in picks]
        query = {"verdict": verdict, "picked": picked, "back": way_back(request)}
        return AskFirst(f"{request.path}?{urlencode(query, doseq=True)}")

    decided, problems = [], []
    for pick in picks:
        try:
            decided.append(pick.decide(request.user, verdict, reason, confirm=confirmed))
        except Refusal as refusal:
            problems.append((find_review(pick.review.pk, request.user), refusal))
    _report(request, verdict, decided)
    if not problems:
        return go_back(request)
    again = {review.pk for review, refusal in problems if isinstance(refusal, Unnoticed)}
    versions = {pick.review.pk: pick.version for pick in picks}
    asking = [r for r, _ in problems if r.pk in again and r.version == versions[r.pk]]
    return _page(request, verdict, asking, problems, reason, status=problems[0][1].status)


def _ask(request: PageRequest) -> HttpResponse:
    verdict, picks = _read(request.GET, request.user)
    asking, problems = _sorted_out(picks)
    if not asking and len(picks) == 1:  # such as after pressing Back
        return redirect(picks[0].review)
    return _page(request, verdict, asking, problems)


def _sorted_out(picks: list[Pick]) -> tuple[list[Review], list[Problem]]:
    """Those that can still be decided here, and why the others cannot."""
    fit, problems = [], []
    for pick in picks:
        try:
            pick.check()
        except Refusal as refusal:
            problems.append((pick.review, refusal))
        else:
            fit.append(pick.review)
    return fit, problems


def _page(
    request: PageRequest,
    verdict: str,
    asking: list[Review],
    problems: list[Problem],
    reason: str = "",
    status: int = 200,
) -> HttpResponse:
    prefetch_related_objects(asking, "notes__author")
    context = {
        "verdict": verdict,
        "reason": reason,
        "saved": SavedReason.objects.all(),
        "asking": asking,
        "total": _total(asking),
        "unpriced": sum(not (review.action and review.action.money) for review in asking),
        "problems": problems,
        "back": way_back(request),
    }
    return render(request, "reviews/bulk.html", context, status=status)


def _total(reviews: list[Review]) -> str:
    """A sum for each currency. Amounts in an unknown one may not be alike, so they stay apart."""
    actions = [review.action for review in reviews if review.action and review.action.amount]
    if len(actions) == 1:
        return actions[0].shown_cost
    amounts = [action.money for action in actions if action.money]
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for money in amounts:
        sums[money.currency] += money.amount
    totals = [Money(amount, currency) for currency, amount in sums.items() if currency]
    return " + ".join(map(str, [*totals, *(money for money in amounts if not money.currency)]))


def _read(sent: QueryDict, user: User) -> tuple[str, list[Pick]]:
    verdict, picked = sent.get("verdict", ""), dict.fromkeys(sent.getlist("picked"))
    if verdict not in (Verdict.APPROVE, Verdict.REJECT):
        raise Invalid({"verdict": "Choose approve or reject."})
    if not 0 < len(picked) <= PAGE_SIZE:
        raise Invalid({"picked": f"Select from 1 to {PAGE_SIZE} reviews."})
    return verdict, [_pick(key, user) for key in picked]


def _pick(key: str, user: User) -> Pick:
    try:
        review_id, version, *noticed = key.split(":")
        seen = UUID(review_id), int(version)
    except ValueError:
        raise Invalid({"picked": "Each is a review's id, a colon and its version."}) from None
    return Pick(find_review(seen[0], user), seen[1], Noticed.parse("".join(noticed)))


def _report(request: PageRequest, verdict: str, decided: list[Review]) -> None:
    if decided:
        what = decided[0] if len(decided) == 1 else counted(len(decided), "review")
        waiting = sum(review.is_open for review in decided)
        more = f" Still waiting for another approver: {waiting}." if waiting else ""
        level = messages.INFO if verdict == Verdict.REJECT else messages.SUCCESS
        messages.add_message(request, level, f"{Verdict(verdict).label}: {what}.{more}")
