"""Find audit events by what identifies their actions."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import F, Q, QuerySet

from approvals.audit.entries import OLD_FINDING_KINDS
from approvals.models import Action, AuditEvent, Grant, Review, ReviewKind, Run
from approvals.models.audit import MAY_QUOTE_SECRETS
from approvals.models.reviews import FINDING_EVENTS
from approvals.values.money import currency_code

_FILLERS = ("", "for")  # so that "Refund for $240.00" can be pasted from the page
_SHORT_ID = re.compile("[0-9a-fA-F]{8}")  # as pages show it
_EVENT_NUMBER = re.compile("#([0-9]{1,15})")
_AMOUNT = re.compile(
    r"(?P<before>\D{0,4})(?P<number>(?:[0-9]{1,3}(?:,[0-9]{3}){1,3}|[0-9]{1,12})(?:\.[0-9]{1,6})?)"
    r"(?P<after>\D{0,3})"
)
_NEVER_SEARCHED = (
    ("The values of secret arguments are not searched.", Q(secret_count__gt=0)),
    (
        "The arguments of pruned runs have been removed, so they are not searched.",
        Q(pruned_at__isnull=False),
    ),
)
_HALF_A_CENT = Decimal("0.005")


class Word:
    """One word of a search, and the ways that it may be stored."""

    def __init__(self, typed: str) -> None:
        self.typed = typed
        self.text = typed.strip("\"'“”(),;:·#").removesuffix(".")
        self.amount = _amount_in(self.text)
        spellings = {self.text, self.text.lower(), self.text.upper(), self.text.title()}
        self.whole = ""  # a number matches only as a whole: 240 is not in 2400
        if self.amount is not None:
            spellings = {self.text, f"{self.amount:f}", f"{self.amount:,f}"}
            zeros = r"(\.0+)?" if self.amount == int(self.amount) else "0*"
            either = "|".join(map(re.escape, sorted(spellings)))
            self.whole = rf"(?<![0-9])(?<![0-9]\.)({either}){zeros}(?![0-9])(?!\.[0-9])"
        self.spellings = {json.dumps(s)[1:-1].lower() for s in spellings}
        self.spellings |= {s.lower() if s.isascii() else s for s in spellings}

    def may_be_in(self, *fields: str) -> Q:
        return reduce(or_, (Q(**{f"{f}__icontains": s}) for f in fields for s in self.spellings))

    def is_in(self, *fields: str) -> Q:
        if not self.whole:
            return self.may_be_in(*fields)
        return reduce(or_, (self.may_be_in(f) & Q(**{f"{f}__regex": self.whole}) for f in fields))


class Search:
    """`events` are those that match every word. `notes` say what was not looked at."""

    def __init__(self, among: QuerySet[AuditEvent], typed: Sequence[str]) -> None:
        words = [word for word in map(Word, typed) if word.text not in _FILLERS]
        about = [_about(word) for word in words]
        self.notes = (
            []
            if all(about)
            else [note for note, runs in _NEVER_SEARCHED if Run.objects.filter(runs).exists()]
        )
        found = (known or self._mentioning(word) for word, known in zip(words, about, strict=True))
        self.events = among.filter(*found)

    def _mentioning(self, word: Word) -> Q:
        actions = Action.objects.filter(
            _describes_action(word) | word.is_in("args", "proposed_args")
        )
        runs = Run.objects.filter(word.is_in("agent", "on_behalf_of"))
        titled = Run.objects.filter(word.is_in("title"))
        # A match in what is masked on reading would give it away.
        in_data = word.is_in("data") & ~Q(kind__in=MAY_QUOTE_SECRETS, run__secret_count__gt=0)
        found = (
            word.is_in("actor")
            | _says(word, in_data | word.is_in("free_text__values"))
            | Q(action__in=actions.values("pk"))
            | Q(run__in=runs.values("pk"))
            | Q(run__in=titled.values("pk"), action=None)
        )
        return found | _has_short_id(word) | _was_proposed_at(word)


def _about(word: Word) -> Q | None:
    """If it is one of our ids. Narrowed to the run, since events are indexed by nothing finer."""
    try:
        pk = UUID(word.text)
    except ValueError:
        return None
    for run, action in Review.objects.filter(pk=pk).values_list("run", "action"):
        return Q(run=run) & (Q(action=action) if action else Q(review=pk))
    for run in Action.objects.filter(pk=pk).values_list("run", flat=True):
        return Q(run=run, action=pk)
    runs = list(Run.objects.filter(Q(pk=pk) | Q(thread=pk)).values_list("pk", flat=True))
    return Q(run__in=runs) if runs else None


def _has_short_id(word: Word) -> Q:
    if number := _EVENT_NUMBER.fullmatch(word.typed):
        return Q(pk=number[1])
    if not _SHORT_ID.fullmatch(word.text):
        return Q()
    ends = [UUID(word.text.ljust(32, digit)) for digit in "0f"]
    reviewed = Review.objects.filter(pk__range=ends).values("action")
    names = ("run", "action", "review")
    own = (Q(**{f"{name}__gte": ends[0], f"{name}__lte": ends[1]}) for name in names)
    return reduce(or_, own, Q(action__in=reviewed))


def _describes_action(word: Word) -> Q:
    found = word.is_in("tool") | Q(currency=word.text.upper(), amount__isnull=False)
    givers = Grant.objects.filter(word.is_in("given_by__username"))
    is_any_grant = word.text.lower() == "grant"
    found |= Q(grant__isnull=False) if is_any_grant else Q(grant__in=givers.values("pk"))
    if word.amount is None:
        return found
    as_shown = Q(cost__gte=word.amount - _HALF_A_CENT, cost__lt=word.amount + _HALF_A_CENT)
    converted = Q(rate__isnull=False) & ~Q(currency=F("cost_currency"))
    return found | Q(amount=word.amount) | (converted & as_shown)


def _was_proposed_at(word: Word) -> Q:
    """An amount that was edited away may be in no argument, as with a price times a quantity."""
    if word.amount is None:
        return Q()
    sealed = AuditEvent.objects.filter(
        kind__in=["action.proposed", "review.edited"], data__contains=f'"amount":"{word.amount:f}"'
    )
    return Q(action__in=sealed.values("action"))


def _says(word: Word, in_data: Q) -> Q:
    """By its kind or its data. An old spot check goes by its finding, not by a verdict."""
    found = Q(kind=word.text) | ((word.is_in("kind") | in_data) & ~_old_findings())
    for status, kind in FINDING_EVENTS.items():
        if word.text.lower() in kind:
            found |= _old_findings() & Q(review__status=status)
    return found


def _old_findings() -> Q:
    checks = Review.objects.filter(kind=ReviewKind.SPOT_CHECK).values("pk")
    return Q(kind__in=OLD_FINDING_KINDS, review__in=checks)


def _amount_in(text: str) -> Decimal | None:
    """Such as 1450, $1,450.00 or 1450EUR."""
    match = _AMOUNT.fullmatch(text)
    if match and _is_currency_or_empty(match["before"]) and _is_currency_or_empty(match["after"]):
        has_leading_zero = re.match("0[0-9]", match["number"])  # an id, such as 0042
        return None if has_leading_zero else Decimal(match["number"].replace(",", "")).normalize()
    return None


def _is_currency_or_empty(text: str) -> bool:
    with suppress(ValueError):
        return bool(currency_code(text))
    return not text or unicodedata.category(text[-1]) == "Sc"
