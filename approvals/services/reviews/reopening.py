"""Hand a review back to people, when what they decided cannot be carried out."""

from django.utils import timezone

from approvals.models import ActionStatus, Review, ReviewKind, ReviewStatus
from approvals.services import audit, tallies, trust
from approvals.services.policies import active_policy
from approvals.services.reviews.lifecycle import schedule


def reopen(
    review: Review, problem: str, actor: audit.Actor = audit.SYSTEM, *, keep_votes: bool = False
) -> None:
    """As a new version, so that everyone votes again, unless `keep_votes`. Lock the run first."""
    tallies.forget_since(review.closed_at or timezone.now())
    if review.action and review.kind == ReviewKind.APPROVAL:
        trust.take_back(review.action, review.status)
    review.move_to(
        ReviewStatus.OPEN,
        version=review.version + (not keep_votes),
        closed_at=None,
        step=None,
        state_edit=None,
        state_edit_checked=False,
        answer=review.answer if review.kind == ReviewKind.OUTPUT else None,
        reason="",
        problem=problem,
    )
    schedule(review, active_policy(), timezone.now())
    review.save()
    if review.action:
        review.action.move_to(
            ActionStatus.PENDING,
            approved_at=None,
            attempts=0,
            held=False,
            result=None,
            reason="",
            ended_at=None,
        )
    audit.record("review.reopened", review, actor, problem=review.run.secrets.mask(problem))
