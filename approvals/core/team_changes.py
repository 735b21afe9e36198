"""Whoever may no longer decide loses their grants, claims and waiting approvals."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.core import grants
from approvals.core.locks import LockedReview, lock_review
from approvals.core.reviews.permissions import why_not
from approvals.models import Review, Verdict


def revoke_lost_rights(actor: audit.Actor) -> None:
    """Call in the transaction that changes a person's role or groups, or an agent's groups."""
    grants.revoke_outside_teams(actor)
    # Afterwards and one by one, since a run must be locked before a user or a grant is.
    transaction.on_commit(_free_reviews, robust=True)


def _free_reviews() -> None:
    begun = Review.objects.open().filter(Q(assignee__isnull=False) | Q(decisions__isnull=False))
    for pk in set(begun.values_list("pk", flat=True)):
        with transaction.atomic():
            if not (review := lock_review(pk)).is_open:
                continue
            drop_lapsed_votes(review)
            if review.assignee and why_not(review.assignee, review, Verdict.REJECT):
                lapse_claim(review)


def drop_lapsed_votes(review: LockedReview) -> None:
    for voter in review.approvers if review.may_have_quorums else ():
        if why_not(voter, review):
            theirs = review.decisions.filter(user=voter, verdict=Verdict.APPROVE, withdrawn_at=None)
            theirs.filter(version=review.version).update(withdrawn_at=timezone.now())
            audit.record("decision.lapsed", review, voter=voter.username, version=review.version)


def lapse_claim(review: Review) -> None:
    audit.record("review.claim_lapsed", review, assignee=str(review.assignee))
    review.update(assignee=None, claim_expires_at=None)
