"""How long a reviewer took, as far as the times of their votes show it."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from approvals.models import Decision, Review, ReviewKind, User, Verdict
from approvals.sql.compiled import compiled_once

VERY_FAST_SECONDS, BREAK_SECONDS = 5, 300


def previous_vote(user: User) -> Decision | None:
    return next(iter(_latest_vote(user.pk)), None)


@compiled_once
def _latest_vote(user_id: int) -> QuerySet[Decision]:
    votes = Decision.objects.filter(user=user_id).exclude(verdict=Verdict.EDIT)
    return votes.only("created_at", "streak").order_by("-id")[:1]


def pace_of(
    review: Review, verdict: str, at: datetime, previous: Decision | None
) -> dict[str, Any]:
    """Nobody starts on a review before it opens, or before their previous vote."""
    began = max(review.created_at, previous.created_at) if previous else review.created_at
    seconds = max(0.0, (at - began).total_seconds())
    is_clean_approval = (
        verdict == Verdict.APPROVE and review.kind == ReviewKind.APPROVAL and review.version == 1
    )
    is_very_fast = is_clean_approval and seconds < VERY_FAST_SECONDS
    return {
        "created_at": at,
        "seconds": seconds if seconds <= BREAK_SECONDS else None,
        "streak": (previous.streak if previous else 0) + 1 if is_very_fast else 0,
    }
