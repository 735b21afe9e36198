"""Find reviews and runs by any words that their rows show."""

import json
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Lower, StrIndex, Substr
from django.db.models.lookups import StartsWith

from approvals.models import (
    Decision,
    Note,
    Quorum,
    ReviewKind,
    ReviewStatus,
    Run,
    RunStatus,
    User,
    Verdict,
)
from approvals.models.review_kinds import RULES
from approvals.models.reviews import OPEN, ReviewQuerySet
from approvals.views.reviews.rows import AFTER_APPROVAL

MOST_WORDS = 20
_NOTHING = Q(pk__in=[])
_FILLERS = {"·", "by", "for", "from", "with", "and", "but", "the", "of", "it", "run", "started"}
_AMOUNT = re.compile(r"[$€£¥]?([0-9][0-9,]{0,20}(?:\.[0-9]{1,6})?)")
_RATED = re.compile(r"\brated ([1-5])(?: of 5)?\b")
_SPOT_CHECK = Q(kind=ReviewKind.SPOT_CHECK)
_LET_RUN = Q(status=ReviewStatus.APPROVED, kind__in=[k for k in RULES if RULES[k].lets_a_call_run])
_EDITED = Exists(Decision.objects.filter(review=OuterRef("pk"), verdict=Verdict.EDIT))
_FOUND_OUT = Q(kind=ReviewKind.UNKNOWN_OUTCOME)

# How closed reviews ended, as History's filter offers it.
ENDINGS: dict[str, tuple[str, Q]] = {
    "approved": ("Approved", Q(status=ReviewStatus.APPROVED) & ~_SPOT_CHECK),
    "failed": ("Approved but failed", _LET_RUN & Q(action__status="failed")),
    "rejected": ("Rejected", Q(status=ReviewStatus.REJECTED) & ~_SPOT_CHECK),
    "answered": ("Answered", Q(status=ReviewStatus.ANSWERED)),
    "expired": ("Expired", Q(status=ReviewStatus.EXPIRED) & ~_SPOT_CHECK),
    "cancelled": ("Cancelled", Q(status=ReviewStatus.CANCELLED)),
    "right": ("Found right", Q(status=ReviewStatus.APPROVED) & _SPOT_CHECK),
    "wrong": ("Found wrong", Q(status=ReviewStatus.REJECTED) & _SPOT_CHECK),
    "lapsed": ("Lapsed", Q(status=ReviewStatus.EXPIRED) & _SPOT_CHECK),
}
# Words that a row has from its fields, and not from anyone's text.
_OF_REVIEWS: Mapping[str, Q] = {
    **{words: rows for words, rows in ENDINGS.values() if words != "Approved but failed"},
    **{kind.label: Q(kind=kind) for kind in ReviewKind},
    **{words: _LET_RUN & Q(action__status=s) for s, (words, _) in AFTER_APPROVAL.items()},
    **{tier: OPEN & Q(tier=tier) for tier in ("quick", "full")},
    "edits": Q(_EDITED, status=ReviewStatus.APPROVED),
    "held kill switch": _LET_RUN & Q(action__held=True),
    "same as before": Q(status=ReviewStatus.CANCELLED, earlier__contains='"confirmed":true'),
    "escalated": OPEN & Q(escalated_at__isnull=False),
    "claimed": OPEN & Q(assignee__isnull=False),
    "yes": Q(answer=True),
    "no": Q(answer=False),
    "happened": _FOUND_OUT & Q(answer__contains='"happened":true'),
    "did not happen": _FOUND_OUT & Q(answer__contains='"happened":false'),
}
_OF_RUNS: Mapping[str, Q] = {
    **{status.label: Q(status=status) for status in RunStatus},
    "rated": Q(rating__isnull=False),
}


class Search:
    def __init__(self, text: str) -> None:
        typed = [word.strip(':,;“”"') or word for word in text.split()[:MOST_WORDS]]
        self.typed = " ".join(typed).casefold()
        self.words = [word for word in typed if word.casefold() not in _FILLERS] or typed

    @property
    def names_a_run(self) -> bool:
        return any(_run_id(word, "pk") != _NOTHING for word in self.words)

    def reviews(self, reviews: ReviewQuerySet) -> ReviewQuerySet:
        return reviews.filter(*(_review_fields(word) | _review_text(word) for word in self.words))

    def runs(self, runs: QuerySet[Run]) -> QuerySet[Run]:
        words = self.words
        if rated := _RATED.search(self.typed):
            runs = runs.filter(rating=rated[1])
            words = [word for word in words if word.casefold() not in rated[0].split()]
        return runs.filter(*(_run_fields(word) | _holds("title", word) for word in words))


def _review_fields(word: str) -> Q:
    found = _named(_OF_REVIEWS, word) | _run_id(word, "run")
    found |= Q(agent__icontains=word) | Q(tool__icontains=word)
    found |= _holds("run__on_behalf_of", word)
    routes = Quorum.objects.filter(review=OuterRef("pk"), group__name__icontains=word)
    found |= OPEN & Q(Exists(routes))
    if people := _people(word):
        votes = Decision.objects.filter(user__in=people, withdrawn_at=None)
        found |= Q(Exists(votes.filter(review=OuterRef("pk")))) | (OPEN & Q(assignee__in=people))
    return found


def _review_text(word: str) -> Q:
    notes = Note.objects.filter(_holds("text", word), review=OuterRef("pk"))
    return _any(
        [
            *(Q(keywords__contains=form) for form in _forms(word)),
            OPEN & (_holds("reasons", word, as_json=True) | Q(Exists(notes))),
            _LET_RUN & _holds("action__reason", word),
            # The keywords of a review that an earlier release closed lack its answer.
            Q(status=ReviewStatus.ANSWERED)
            & ((~_FOUND_OUT & _holds("answer", word, as_json=True)) | _button_pressed(word)),
        ]
    )


def _button_pressed(word: str) -> Q:
    """`buttons` reads `{"label":value}`, and the answer must follow the label with this word."""
    buttons = Cast("buttons", TextField())
    rest = Substr(buttons, StrIndex(Lower(buttons), Value(_escaped(word.lower()))))
    value = Substr(rest, StrIndex(rest, Value('":')) + 2, output_field=TextField())
    return Q(buttons__icontains=_escaped(word.lower())) & Q(StartsWith(value, F("answer")))


def _run_fields(word: str) -> Q:
    found = _named(_OF_RUNS, word) | _run_id(word, "pk") | Q(started_by__in=_people(word))
    return found | Q(agent__icontains=word) | _holds("on_behalf_of", word)


def _named(phrases: Mapping[str, Q], word: str) -> Q:
    """The rows whose phrase has a word that starts so. A short word must be all of one."""
    start = word.casefold()
    return _any(
        rows
        for phrase, rows in phrases.items()
        for own in set(phrase.casefold().split()) - _FILLERS
        if own == start or (len(start) > 3 and own.startswith(start))
    )


def _people(word: str) -> list[int]:
    names = User.objects.values_list("pk", "username")
    return [pk for pk, name in names if word.casefold() in name.casefold()]


def _run_id(word: str, field: str) -> Q:
    """The start of an id, as a range that its index can find."""
    digits = word.replace("-", "").lower()
    if not re.fullmatch("[0-9a-f]{6,32}", digits):
        return _NOTHING
    first, last = (UUID(digits.ljust(32, filler)) for filler in "0f")
    return Q(**{f"{field}__gte": first, f"{field}__lte": last})


def _holds(field: str, word: str, *, as_json: bool = False) -> Q:
    """SQLite ignores case only in ASCII, and JSON spells other letters out."""
    forms = _forms(word)
    if not word.isascii():
        forms |= {word, word.lower(), word.capitalize(), word.upper()}
    return _any(Q(**{f"{field}__icontains": _escaped(f) if as_json else f}) for f in forms)


def _forms(word: str) -> set[str]:
    """`1450`, `1,450` and `$1450.00` find each other."""
    forms = {word.casefold()}
    if (found := _AMOUNT.fullmatch(word)) and not word.startswith("0"):
        amount = Decimal(found[1].replace(",", ""))
        if amount >= 1_000:
            forms.add(f"{amount:,f}")
        if "," in word:
            forms.add(f"{amount:f}")
    return forms


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _any(conditions: Iterable[Q]) -> Q:
    return reduce(or_, conditions, _NOTHING)
