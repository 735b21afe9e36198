"""Act on the times written in open reviews."""

from collections.abc import Callable, Iterator

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from approvals import audit
from approvals.core.locks import LockedReview, lock_review
from approvals.core.policies import active_policy
from approvals.core.reviews import outcomes
from approvals.core.reviews.permissions import group_named
from approvals.core.reviews.teamwork import can_take_over, mark_escalated
from approvals.core.team_changes import lapse_claim
from approvals.models import Review
from approvals.models.reviews import OPEN

AT_ONCE = 200


def pass_deadlines() -> None:
    """Raises only at the end, so that one faulty review does not hold up the others."""
    faults = [
        *_for_each_due("remind_at", _remind),
        *_for_each_due("escalate_at", _escalate),
        *_for_each_due("claim_expires_at", lapse_claim),
        *_for_each_due("expires_at", outcomes.expire),
    ]
    if faults:
        raise ExceptionGroup("Some deadlines could not be passed", faults)


def _for_each_due(deadline: str, handle: Callable[[LockedReview], None]) -> Iterator[Exception]:
    due = Review.objects.filter(OPEN, **{f"{deadline}__lte": timezone.now()})
    for review_id in due.order_by(deadline).values_list("pk", flat=True)[:AT_ONCE]:
        try:
            with transaction.atomic():
                review = lock_review(review_id)
                if due.filter(pk=review_id).exists():  # another sweep may have been first
                    handle(review)
        except (InterfaceError, OperationalError):
            raise
        except Exception as fault:
            fault.add_note(f"In review {review_id}")
            yield fault


def _remind(review: Review) -> None:
    review.update(remind_at=None, reminded_at=timezone.now())
    audit.record("review.reminded", review)


def _escalate(review: Review) -> None:
    name = active_policy().review.escalate_to
    group = group_named(name) if name else None
    if group and not can_take_over(group, review):
        group = None  # so that those who can decide it hear that it is late
    mark_escalated(review, audit.SYSTEM, group)
