"""Claims, notes, escalation and more time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from django.contrib.auth.models import Group
from django.db import transaction
from django.utils import timezone

from approvals import audit
from approvals.core.errors import Conflict, Forbidden, Invalid
from approvals.core.locks import lock_review
from approvals.core.policies import active_policy
from approvals.core.reviews.decisions import MAX_REASON_LENGTH, check_open
from approvals.core.reviews.permissions import deciders_for, why_not
from approvals.core.secrets import conceal
from approvals.models import Note, Review, User, Verdict

LONGEST_EXTENSION = timedelta(days=30)


@transaction.atomic
def claim(review_id: UUID, user: User) -> None:
    """A claim tells colleagues to leave a review alone. It does not lock them out."""
    review = _open_review(review_id)
    if review.claimed_by not in (None, user):
        raise Conflict(f"{review.claimed_by} has already claimed this.")
    _assign(review, user, user)


@transaction.atomic
def reassign(review_id: UUID, user: User, assignee: User | None) -> None:
    _assign(_open_review(review_id), assignee, user)


@contextmanager
def claim_unchanged(review_id: UUID, user: User, claimant: int) -> Iterator[None]:
    """For whatever ends a claim. `claimant` is the id of whoever was seen to have it, or 0."""
    with transaction.atomic():
        holder = _open_review(review_id).claimed_by
        if holder and holder.pk != claimant:
            who = "You have" if holder == user else f"{holder} has"
            raise Conflict(f"{who} claimed this now, so nothing was changed.")
        yield


def _assign(review: Review, assignee: User | None, actor: User) -> None:
    if assignee is None:
        if review.assignee_id:
            review.update(assignee=None, claim_expires_at=None)
            audit.record("review.unclaimed", review, actor)
        return
    if refusal := why_not(assignee, review):
        raise Forbidden(refusal if assignee == actor else f"{assignee} cannot decide this review.")
    if assignee.is_away and assignee != actor:
        raise Conflict(f"{assignee} is away.")
    if assignee in review.approvers:
        who = "You have" if assignee == actor else f"{assignee} has"
        raise Conflict(f"{who} already approved this version. It needs someone else.")
    until = timezone.now() + active_policy().review.claim_for
    review.update(assignee=assignee, claim_expires_at=until)
    audit.record("review.claimed", review, actor, assignee=assignee.username)


@transaction.atomic
def add_note(review_id: UUID, user: User, text: str) -> None:
    if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
        raise Invalid({"note": f"A note takes 1 to {MAX_REASON_LENGTH:,} characters."})
    review = lock_review(review_id)
    Note.objects.create(
        review=review, author=user, text=conceal(review.run, text.strip(), has_references=True)
    )
    audit.record("review.noted", review, user)


@transaction.atomic
def escalate(review_id: UUID, user: User, group: Group | None) -> None:
    review = _open_review(review_id)
    if not review.rules.blocks_its_run:
        raise Conflict("Nothing waits for a spot check, so it is not escalated.")
    # The group gains the right to decide, so choosing it must not be a way round a rule.
    _check_has_a_say(user, review)
    named = active_policy().review.escalate_to or ""
    if review.groups and group and group.name.casefold() != named.casefold() and not user.is_staff:
        raise Forbidden(
            "A rule routed this review, so only an admin can escalate it to a group "
            "other than the policy's."
        )
    if group and not can_take_over(group, review):
        raise Conflict(f"Nobody in {group} sees this agent's work.")
    mark_escalated(review, user, group)


def can_take_over(group: Group, review: Review) -> bool:
    """An escalation never shows a team's work to anyone outside it."""
    has_team = active_policy().agent(review.agent).groups
    return not has_team or deciders_for(review.agent).filter(groups=group).exists()


def mark_escalated(review: Review, actor: audit.Actor, group: Group | None) -> None:
    review.update(
        escalated_to=group,
        escalated_at=timezone.now(),
        escalate_at=None,
        assignee=None,
        claim_expires_at=None,
    )
    audit.record("review.escalated", review, actor, group=group.name if group else "")


@transaction.atomic
def extend(review_id: UUID, user: User, by: timedelta) -> None:
    review = _open_review(review_id)
    _check_has_a_say(user, review)
    if review.expires_at is None:
        raise Conflict("This review has no deadline.")
    if not timedelta(0) < by <= LONGEST_EXTENSION:
        raise Invalid({"by": f"Extend by at most {LONGEST_EXTENSION.days} days at a time."})
    deadline = review.expires_at + by
    if review.rules.blocks_its_run and deadline > (review.run.wanted_until or deadline):
        raise Conflict("The agent will not wait that long.")
    review.update(expires_at=deadline, urgent_at=deadline)
    audit.record("review.extended", review, user, until=deadline.isoformat())


def _check_has_a_say(user: User, review: Review) -> None:
    """An admin always has, or a review whose group is away would be stuck."""
    if not user.is_staff and (refusal := why_not(user, review, Verdict.REJECT)):
        raise Forbidden(refusal)


def _open_review(review_id: UUID) -> Review:
    review = lock_review(review_id)
    check_open(review)
    return review
