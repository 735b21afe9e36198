"""Keep a person from deciding past a colleague's note or claim that their page did not show."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction

from approvals.core.errors import Conflict
from approvals.core.locks import lock_review
from approvals.core.reviews.decisions import check_open
from approvals.core.reviews.permissions import why_not
from approvals.models import Review, User, Verdict


class Unnoticed(Conflict):
    """Deciding again, from a page that shows the news, goes through."""


@dataclass(frozen=True)
class Noticed:
    """What a page showed: the ids of its latest note and of who had the claim, or 0 for none."""

    note: int = 0
    claimant: int = 0

    @classmethod
    def all_of(cls, review: Review) -> "Noticed":
        claimant = review.claimed_by
        latest = max((note.pk for note in review.notes.all()), default=0)
        return cls(latest, claimant.pk if claimant else 0)

    @classmethod
    def parse(cls, text: str) -> "Noticed":
        """A form that does not say has shown nothing."""
        found = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", text)
        return cls(int(found[1]), int(found[2])) if found else cls()

    def __str__(self) -> str:
        return f"{self.note}-{self.claimant}"


@contextmanager
def having_noticed(review_id: UUID, user: User, noticed: Noticed) -> Iterator[None]:
    """Decide inside it. The review stays locked, so nothing can arrive after the check."""
    with transaction.atomic():
        review = lock_review(review_id)
        # Only reviewers are shown notes, and whoever has no say is told that instead.
        if user.can_review and not why_not(user, review, Verdict.REJECT):
            check_open(review)
            if news := _news(review, user, noticed):
                raise Unnoticed(f"Since you last looked, {' and '.join(news)}.")
        yield


def _news(review: Review, user: User, noticed: Noticed) -> list[str]:
    notes = review.notes.filter(pk__gt=noticed.note).exclude(author=user).select_related("author")
    news = [f"{author} has left a note" for author in dict.fromkeys(n.author for n in notes)]
    claimant = review.claimed_by
    if claimant and claimant.pk not in (user.pk, noticed.claimant):
        news.append(f"{claimant} has claimed this")
    return news
