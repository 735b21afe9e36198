"""The filters above a list. They live in the address, so a view can be bookmarked."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, When
from django.db.models.functions import Coalesce
from django.http import QueryDict
from django.utils import timezone

from approvals.core.errors import Invalid
from approvals.core.visibility import visibility_of
from approvals.insights.calibration.review_dimensions import DECIDED, DIMENSIONS, VERY_FAST
from approvals.models import (
    Decision,
    LearnedModel,
    Opinion,
    Review,
    ReviewKind,
    Run,
    RunStatus,
    User,
    Verdict,
)
from approvals.models.reviews import ReviewQuerySet
from approvals.models.tallies import start_of
from approvals.policy.vocabulary import fold
from approvals.values.text import storable
from approvals.views.forms.search import ENDINGS, MOST_WORDS, Search

UNSCORED = -1.0  # after every review that has a learned risk
# Among those in doubt. Its place must not give away an opinion that is hidden.
UNREAD = 0.5
_IS_SHOWN = Q(
    kind=ReviewKind.APPROVAL,
    action__opinion__p_wrong__isnull=False,
    action__opinion__is_void=False,
    action__opinion__draw__gte=F("action__opinion__blind_rate"),
)
_RISKS = {
    "risk": Coalesce("action__learned_risk", UNSCORED),
    "opinion": Case(When(_IS_SHOWN, then="action__opinion__p_wrong"), default=UNREAD),
}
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


class Filters(forms.Form):
    q = forms.CharField(label="Search", required=False, widget=forms.SearchInput)

    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__({name: storable(query.get(name, "")).strip() for name in query})
        self.user, self.row_search = user, Search(self.data.get("q", ""))
        self.visible = visibility_of(user)
        self.fields["q"].widget.attrs["placeholder"] = "Search"

    def offer(self, name: str, anything: str, choices: Iterable[tuple[str, Any]]) -> None:
        """A value that is not on offer stays in force, and is shown, so the list never lies."""
        options = {"": anything} | dict(choices)
        asked = self.data.get(name, "")
        chosen = next((key for key in options if key.casefold() == asked.casefold()), asked)
        self.data = {**self.data, name: asked if asked in options else chosen}
        options.setdefault(chosen, chosen)
        self.fields[name] = forms.ChoiceField(choices=options, required=False)

    def offer_agents(self) -> None:
        self.offer("agent", "Any agent", ((name, name) for name in self.visible.agents()))

    def offer_tools(self) -> None:
        self.offer("tool", "Any tool", ((name, name) for name in self.visible.tools()))

    def accept(self, *names: str) -> None:
        """Those that only a link sets. They are kept while the others change."""
        for name in self.exact(*names):
            self.fields[name] = forms.CharField(widget=forms.HiddenInput)

    @property
    def narrowings(self) -> list[str]:
        return [NARROWINGS[field.name](self.data[field.name]) for field in self.hidden_fields()]

    def exact(self, *names: str) -> dict[str, str]:
        return {name: self.data[name] for name in names if self.data.get(name)}

    @property
    def words(self) -> list[str]:
        return str(self.data.get("q", "")).split()[:MOST_WORDS]

    @property
    def in_use(self) -> bool:
        return bool(self.exact(*self.fields))


class ReviewFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer_agents()
        self.offer_tools()
        self.offer("tier", "Any tier", [("quick", "Quick"), ("full", "Full")])
        self.offer("kind", "Any kind", ReviewKind.choices)

    def matching(self, reviews: ReviewQuerySet) -> ReviewQuerySet:
        """Give them in the list's order."""
        return self.row_search.reviews(
            reviews.filter(**self.exact("agent", "tool", "tier", "kind"))
        )

    def after(self, review: Review) -> Q:
        """The open reviews that come after this one, in the list's order."""
        return Q(urgent_at__gt=review.urgent_at) | Q(urgent_at=review.urgent_at, pk__gt=review.pk)

    def people(self) -> list[tuple[str, str]]:
        others = User.objects.deciders().exclude(pk=self.user.pk)
        return [(name, name) for name in others.values_list("username", flat=True)]


class QueueFilters(ReviewFilters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        # A username cannot hold a colon.
        special = [(user.username, "Mine"), (":nobody", "Unclaimed"), (":groups", "For my groups")]
        self.offer(
            "kind", "Any kind", [k for k in ReviewKind.choices if k[0] != ReviewKind.SPOT_CHECK]
        )
        self.offer("assignee", "Anyone's", [*special, *self.people()])
        asked = fold(self.data.get("order", ""))
        has_any = {"opinion": Opinion.objects.exists, "risk": LearnedModel.objects.exists}
        orders = {"opinion": "Doubted first", "risk": "Riskiest first"}
        offered = [(key, name) for key, name in orders.items() if key == asked or has_any[key]()]
        if asked or offered:
            self.offer("order", "Urgent first", offered)

    @property
    def ordered_by(self) -> str:
        order = str(self.data.get("order"))
        return order if order in _RISKS else ""

    def after(self, review: Review) -> Q:
        later = super().after(review)
        if not self.ordered_by:
            return later
        own = Review.objects.filter(pk=review.pk).annotate(risk=_RISKS[self.ordered_by])
        risk = own.values_list("risk", flat=True).get()
        return Q(risk__lt=risk) | (Q(risk=risk) & later)

    def reviews(self) -> ReviewQuerySet:
        reviews = self.matching(self.visible.reviews().open().order_by("urgent_at", "id"))
        if self.ordered_by:
            reviews = reviews.alias(risk=_RISKS[self.ordered_by])
            reviews = reviews.order_by(F("risk").desc(), "urgent_at", "id")
        claimed = Q(claim_expires_at__gt=timezone.now())
        match self.data["assignee"]:
            case "":
                return reviews
            case ":nobody":
                return reviews.exclude(claimed)
            case ":groups":
                return reviews.routed_to(self.user)
            case name:
                return reviews.filter(claimed, assignee__username=name)


class SpotCheckFilters(ReviewFilters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        for name in ("tier", "kind"):
            del self.fields[name]
            self.data = {**self.data, name: ""}

    def reviews(self) -> ReviewQuerySet:
        return self.matching(self.visible.reviews().open_spot_checks().order_by("urgent_at", "id"))


class HistoryFilters(ReviewFilters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer("status", "Any outcome", ((key, words) for key, (words, _) in ENDINGS.items()))
        self.offer("by", "By anyone", [(user.username, "By me"), *self.people()])
        self.accept(*(name for name in NARROWINGS if name != "rating"))

    def reviews(self) -> ReviewQuerySet:
        reviews = narrowed(self.visible.reviews().filter(closed_at__isnull=False), self.data)
        if status := self.data["status"]:
            reviews = reviews.filter(ENDINGS[status][1]) if status in ENDINGS else reviews.none()
        return self.matching(reviews.order_by("-closed_at", "-id"))


class RunFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer_agents()
        self.offer("status", "Any status", RunStatus.choices)
        self.offer("where", "Run here", [("elsewhere", "Run elsewhere")])
        self.accept("since", "rating")

    def runs(self) -> QuerySet[Run]:
        runs = self.visible.runs()
        if since := day_in(self.data):
            runs = runs.filter(created_at__gte=start_of(since))
        if self.data.get("rating"):
            runs = runs.filter(rating=number_in(self.data, "rating"))
        finds_both_sorts = self.data.get("rating") or self.row_search.names_a_run
        if self.data["where"] or not finds_both_sorts:
            runs = runs.filter(elsewhere=bool(self.data["where"]))
        return self.row_search.runs(runs.filter(**self.exact("agent", "status")))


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
