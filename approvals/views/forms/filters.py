"""The filters above a list. They live in the address, so a view can be bookmarked."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from approvals.models import Review, ReviewKind, ReviewStatus, Run, RunStatus, User
from approvals.models.reviews import ReviewQuerySet
from approvals.services import catalog
from approvals.values.text import storable

MAX_SEARCH_WORDS = 20


class Filters(forms.Form):
    q = forms.CharField(label="Search", required=False, widget=forms.SearchInput)

    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__({name: storable(query.get(name, "")).strip() for name in query})
        self.user = user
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
        self.offer("agent", "Any agent", ((name, name) for name in catalog.agent_names()))

    def exact(self, *names: str) -> dict[str, str]:
        return {name: self.data[name] for name in names if self.data.get(name)}

    @property
    def words(self) -> list[str]:
        return str(self.data.get("q", "")).split()[:MAX_SEARCH_WORDS]

    @property
    def in_use(self) -> bool:
        return bool(self.exact(*self.fields))


class ReviewFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer_agents()
        self.offer("tool", "Any tool", ((name, name) for name in catalog.tool_names()))
        self.offer("tier", "Any tier", [("quick", "Quick"), ("full", "Full")])
        self.offer("kind", "Any kind", ReviewKind.choices)

    def matching(self, reviews: ReviewQuerySet) -> ReviewQuerySet:
        reviews = reviews.filter(**self.exact("agent", "tool", "tier", "kind"))
        return reviews.filter(*(Q(keywords__contains=word.casefold()) for word in self.words))

    def people(self) -> list[tuple[str, str]]:
        others = User.objects.deciders().exclude(pk=self.user.pk)
        return [(name, name) for name in others.values_list("username", flat=True)]


class QueueFilters(ReviewFilters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        # A username cannot hold a colon.
        special = [(user.username, "Mine"), (":nobody", "Unclaimed"), (":groups", "For my groups")]
        self.offer("assignee", "Anyone's", [*special, *self.people()])

    def reviews(self) -> ReviewQuerySet:
        """The most urgent first."""
        reviews = self.matching(Review.objects.open()).order_by("urgent_at", "id")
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


class HistoryFilters(ReviewFilters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        closed = [choice for choice in ReviewStatus.choices if choice[0] != ReviewStatus.OPEN]
        self.offer("status", "Any outcome", closed)
        self.offer("by", "By anyone", [(user.username, "By me"), *self.people()])

    def reviews(self) -> ReviewQuerySet:
        reviews = self.matching(Review.objects.filter(closed_at__isnull=False))
        if name := self.data["by"]:
            reviews = reviews.filter(decisions__user__username=name).distinct()
        return reviews.filter(**self.exact("status")).order_by("-closed_at")


class RunFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer_agents()
        self.offer("status", "Any status", RunStatus.choices)
        self.offer("where", "Run by workers", [("elsewhere", "Run elsewhere")])

    def runs(self) -> QuerySet[Run]:
        # A title that may hold a secret is not searched: matches would give the secret away.
        found = (
            Q(title__icontains=word, secret={}) | Q(on_behalf_of__icontains=word)
            for word in self.words
        )
        runs = Run.objects.visible_to(self.user).filter(elsewhere=bool(self.data["where"]))
        return runs.filter(*found, **self.exact("agent", "status"))
