"""Filters without a control of their own. The calibration page's links set them."""

from collections.abc import Callable, Mapping
from datetime import date
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.core.errors import Invalid
from approvals.insights.calibration.review_dimensions import DECIDED, DIMENSIONS, VERY_FAST
from approvals.models import Decision, Verdict
from approvals.models.reviews import ReviewQuerySet
from approvals.models.tallies import start_of

_VOTES = {
    "any": (~Q(verdict=Verdict.EDIT), "voted on"),
    "reject": (Q(verdict=Verdict.REJECT), "rejected by them"),
    "fast": (VERY_FAST, "approved very fast"),
}
_OUTCOMES = {
    "decided": "decided by a person",
    "clean": "approved without an edit",
    "edited": "approved with edits",
}
# How each is put in words.
NARROWINGS: dict[str, Callable[[str], str]] = {
    "since": "since {}".format,
    "outcome": lambda outcome: _OUTCOMES.get(outcome, outcome),
    "score": "risk {}".format,
    "confidence": "confidence {}".format,
    "wait": "decided in {}".format,
    "held": "held {}".format,
    "field": "with an edit of {}".format,
    "reason": "for the reason “{}”".format,
    "vote": lambda vote: _VOTES[vote][1] if vote in _VOTES else vote,
    "streak": lambda _: "one streak of very fast approvals",
    "rating": "rated {} of 5".format,
}


def day_in(asked: Mapping[str, str]) -> date | None:
    try:
        return date.fromisoformat(asked["since"]) if asked.get("since") else None
    except ValueError:
        raise Invalid({"since": "Write a day such as 2027-01-31."}) from None


def number_in(asked: Mapping[str, str], name: str) -> int:
    if not (asked[name].isdecimal() and len(asked[name]) <= 18):
        raise Invalid({name: "Write a whole number."})
    return int(asked[name])


def narrowed(reviews: ReviewQuerySet, asked: Mapping[str, str]) -> ReviewQuerySet:
    if since := day_in(asked):
        reviews = reviews.filter(closed_at__gte=start_of(since))
    for name, dimension in DIMENSIONS.items():
        if value := asked.get(name):
            values = DECIDED if (name, value) == ("outcome", "decided") else [value]
            reviews = reviews.alias(**{f"its_{name}": dimension}).filter(
                **{f"its_{name}__in": values}
            )
    if asked.get("field"):
        reviews = reviews.filter(edited_fields__name=asked["field"])
    if asked.get("streak"):
        reviews = reviews.filter(pk__in=_streak_ending_at(number_in(asked, "streak")))
    if asked.get("by") or asked.get("vote"):
        reviews = reviews.filter(Exists(_votes(asked).filter(review=OuterRef("pk"))))
    return reviews


def _votes(asked: Mapping[str, str]) -> QuerySet[Decision]:
    decisions = Decision.objects.filter(withdrawn_at=None)
    if name := asked.get("by"):
        decisions = decisions.filter(user__username=name)
    if vote := asked.get("vote"):
        if vote not in _VOTES:
            raise Invalid({"vote": f"Use {', '.join(_VOTES)}."})
        decisions = decisions.filter(_VOTES[vote][0])
    return decisions


def _streak_ending_at(decision_id: int) -> QuerySet[Decision, UUID]:
    last = Decision.objects.filter(pk=decision_id).first()
    if last is None:
        raise Invalid({"streak": "There is no such streak."})
    earlier = Decision.objects.filter(VERY_FAST, user=last.user_id, pk__lte=last.pk)
    return earlier.order_by("-pk").values_list("review", flat=True)[: last.streak]
