"""Claims, notes, escalation and more time, from a review's page."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.models import Group
from django.db.models import Model, QuerySet, prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from approvals.core.errors import Invalid, Refusal
from approvals.core.policies import active_policy
from approvals.core.reviews import teamwork
from approvals.core.reviews.lifecycle import find_review
from approvals.core.reviews.noticing import Noticed
from approvals.core.reviews.permissions import deciders_for
from approvals.core.visibility import visibility_of
from approvals.models import Review, User
from approvals.views.access import PageRequest, can_vote, go_back, reviewers_only
from approvals.views.forms.controls import unix_lines

EXTENSIONS = {"1 hour": 1, "4 hours": 4, "1 day": 24, "3 days": 72, "1 week": 168}
_ENDING_A_CLAIM = ("unclaim", "assign", "escalate")

Row = TypeVar("Row", bound=Model)


def team_context(request: PageRequest, review: Review) -> dict[str, Any]:
    prefetch_related_objects([review], "notes__author", "decisions__user")
    policy, deciders = active_policy(), deciders_for(review.agent)
    others = deciders.exclude(pk=request.user.pk).prefetch_related("groups")
    for person in others:
        visibility_of(person, policy)  # or each would read the policy again
    groups = Group.objects.filter(members__in=deciders).distinct()
    usual = policy.review.escalate_to or ""
    is_limited = bool(review.groups) and not request.user.is_staff
    return {
        "colleagues": [
            person for person in others if can_vote(person, review) and not person.is_away
        ],
        "can_claim": can_vote(request.user, review),
        "groups": [g for g in groups if not is_limited or g.name.casefold() == usual.casefold()],
        "usual_group": usual,
        "escalation_is_limited": is_limited,
        "extensions": EXTENSIONS,
        "is_passing_on": request.POST.get("do") in ("assign", "escalate", "extend"),
    }


@require_POST
@reviewers_only
def team(request: PageRequest, pk: UUID) -> HttpResponse:
    """For htmx, only the team's panel is redrawn, so an edit in progress stays as typed."""
    find_review(pk, request.user)
    refusal, note = None, unix_lines(request.POST.get("note", ""))
    try:
        _carry_out(request, pk, note)
    except Refusal as error:
        refusal = error
    if request.POST.get("do") == "note" and not refusal:
        note = ""
    if not (request.htmx or note):
        if refusal:
            messages.error(request, str(refusal))
        return go_back(request)
    review = find_review(pk, request.user)
    context = team_context(request, review) | {"review": review, "note": note, "refused": refusal}
    template = "reviews/team.html#live" if request.htmx else "reviews/team.html"
    return render(request, template, context, status=refusal.status if refusal else 200)


def _carry_out(request: PageRequest, pk: UUID, note: str) -> None:
    user, posted = request.user, request.POST
    longer = timedelta(hours=EXTENSIONS.get(posted.get("by", ""), 0))
    people, groups = User.objects.deciders(), Group.objects.all()
    buttons: dict[str, Callable[[], None]] = {
        "claim": lambda: teamwork.claim(pk, user),
        "unclaim": lambda: teamwork.reassign(pk, user, None),
        "assign": lambda: teamwork.reassign(pk, user, _chosen(request, "assignee", people)),
        "escalate": lambda: teamwork.escalate(pk, user, _chosen(request, "group", groups)),
        "extend": lambda: teamwork.extend(pk, user, longer),
        "note": lambda: teamwork.add_note(pk, user, note),
    }
    if (pressed := posted.get("do", "")) not in buttons:
        raise Invalid({"do": "There is no such button."})
    if pressed in _ENDING_A_CLAIM:
        with teamwork.claim_unchanged(pk, user, Noticed.parse(posted.get("noticed", "")).claimant):
            buttons[pressed]()
    else:
        buttons[pressed]()


def _chosen(request: PageRequest, name: str, options: QuerySet[Row]) -> Row:
    for option in options:
        if str(option.pk) == request.POST.get(name):
            return option
    raise Invalid({name: "Choose one from the list."})
