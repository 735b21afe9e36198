"""Hand a review back to people, when what they decided cannot be carried out."""

from django.utils import timezone

from approvals import audit
from approvals.core.actions import counting
from approvals.core.locks import LockedReview
from approvals.core.policies import active_policy
from approvals.core.reviews.lifecycle import schedule
from approvals.core.secrets import conceal
from approvals.models import ActionStatus, ReviewKind, ReviewStatus, TallyProgress
from approvals.values.text import one_line

LONGEST_PROBLEM = 1_000


def reopen(
    review: LockedReview,
    problem: str,
    actor: audit.Actor = audit.SYSTEM,
    *,
    keep_votes: bool = False,
) -> None:
    """As a new version, so that everyone votes again, unless `keep_votes`."""
    problem = one_line(conceal(review.run, problem, has_references=True), LONGEST_PROBLEM)
    TallyProgress.forget_since(review.closed_at or timezone.now())
    if review.action and review.kind == ReviewKind.APPROVAL:
        counting.take_back(review.action, review.status)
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
    audit.record("review.reopened", review, actor, free_text={"problem": problem})
