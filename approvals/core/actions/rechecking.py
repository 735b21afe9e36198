"""Hold an action that has not run against the policy as it is now.

A later policy can ask more of such an action, and never less.
"""

from dataclasses import replace

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.core.actions.assessing import context_then, store_assessment
from approvals.core.actions.counting import StoredPast
from approvals.core.locks import LockedReview, LockedRun, lock_review, review_in
from approvals.core.policies import active_version
from approvals.core.reviews.edits import demand_approvers_anew
from approvals.core.reviews.lifecycle import ReviewRequest, describe, open_review, reopen
from approvals.core.reviews.permissions import has_quorum, why_not
from approvals.models import (
    Action,
    ActionStatus,
    Grant,
    PolicyVersion,
    Review,
    ReviewKind,
    Suspension,
)
from approvals.models.actions import NOT_STARTED
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment
from approvals.policy.demands import asks_more, stricter
from approvals.policy.past import cap_spend
from approvals.values.text import period

AT_ONCE = 200


def recheck_waiting() -> None:
    """Apply a new policy to waiting reviews, so that their pages show what it asks."""
    version = active_version()
    behind = Action.objects.filter(checked_under__lt=version.number, attempts=0)
    for waiting in (Q(status=ActionStatus.PENDING), Q(status=ActionStatus.APPROVED, held=True)):
        reviews = Review.objects.filter(kind=ReviewKind.APPROVAL, action__in=behind.filter(waiting))
        for pk in list(reviews.values_list("pk", flat=True)[:AT_ONCE]):
            with transaction.atomic():
                recheck_review(lock_review(pk), version)


def recheck_review(review: LockedReview, version: PolicyVersion) -> None:
    """An open review asks more from now on. An approved one reopens if its votes fall short."""
    action = review.action
    if review.kind != ReviewKind.APPROVAL or action is None or action.attempts:
        return
    if action.status not in NOT_STARTED or (assessment := _stricter_now(action, version)) is None:
        return
    before = action.assessment
    store_assessment(action, assessment)
    describe(review)
    needs_others = demand_approvers_anew(review)
    review.save()
    # Votes stand, unless the voter would now be refused, or saw less than is now asked for.
    votes_stand = not any(why_not(voter, review) for voter in review.approvers)
    if not review.is_open and votes_stand and has_quorum(review):
        if (before.tier, before.confirm) == (assessment.tier, assessment.confirm):
            return
        votes_stand = False
    if not review.is_open:
        review.checkpoint = action.checkpoint
        reopen(review, f"Policy version {version.number} asks more of it.", keep_votes=votes_stand)
        return
    if not votes_stand:
        review.update(version=review.version + 1)
    audit.record("review.tightened", review, policy_version=version.number, tier=review.tier)
    if needs_others:
        audit.record("review.rerouted", review, version=review.version)


def returns_for_policy(
    run: LockedRun, action: Action, version: PolicyVersion, request: ReviewRequest | None
) -> bool:
    """Send an approved action back to review if a later policy asks more of it.

    `request` is the review to open for one that has had none.
    """
    if action.attempts or action.checked_under >= version.number:
        return False
    if review := _approval_of(run, action):
        recheck_review(review, version)
    elif request and (assessment := _stricter_now(action, version)):
        _ask_a_person(run, action, assessment, request)
    return action.status == ActionStatus.PENDING


def returns_as_stale(
    run: LockedRun, action: Action, version: PolicyVersion, request: ReviewRequest | None
) -> bool:
    """Send an action back to review if its approval is old, or what let it through has ended."""
    if action.attempts:
        return False
    lasts = version.policy.review.expire_after
    if timezone.now() - (action.approved_at or action.created_at) > lasts:
        why = f"It was approved over {period(lasts)} ago, and has not run"
    elif action.grant_id and not Grant.objects.unrevoked().filter(pk=action.grant_id).exists():
        why = "The grant that let it through was revoked before it ran"
    elif (passed_by := action.passed_on_opinion) and Suspension.objects.among(passed_by):
        why = "The exemption that let it through was suspended before it ran"
    else:
        return False
    if review := _approval_of(run, action):
        review.checkpoint = action.checkpoint
        reopen(review, f"{why}.")
    elif request:
        assessment = _assessed_again(action, version, with_grant=False).reviewed("")
        reasons = (why, *filter(None, assessment.reasons))
        _ask_a_person(run, action, replace(assessment, reasons=reasons), request)
    return action.status == ActionStatus.PENDING


def _stricter_now(action: Action, version: PolicyVersion) -> Assessment | None:
    """None where the version asks nothing more. If it denies the action, claiming says so."""
    if action.checked_under >= version.number:
        return None
    action.update(checked_under=version.number)
    now = _assessed_again(action, version, with_grant=True)
    if now.tier == "deny" or not asks_more(now, than=action.assessment):
        return None
    return stricter(now, action.assessment) if action.tier != "auto" else now


def _assessed_again(action: Action, version: PolicyVersion, *, with_grant: bool) -> Assessment:
    policy, call = version.policy, action.call
    if call.second_opinion is not None and action.opinion.reader != policy.reader_for(action.agent):
        call = replace(call, second_opinion=None)  # it was by another model or procedure
    reading, context = evaluator.read(policy, call), context_then(action, policy)
    limits = policy.grant_limits(action.call)
    keeps_grant = with_grant and limits and reading.facts.cost <= limits.total
    context = replace(
        context,
        cap_spend=cap_spend(reading, StoredPast(action, version, until=action.created_at)),
        grant=context.grant if keeps_grant else None,
    )
    again, then = evaluator.conclude(reading, context), action.assessment.facts
    if then.rate and (again.facts.amount, again.facts.currency) == (then.amount, then.currency):
        # Today's rate decides what it needs. What is on record as its cost stays.
        kept = replace(
            again.facts, rate=then.rate, cost=then.cost, cost_currency=then.cost_currency
        )
        return replace(again, facts=kept)
    return again


def _approval_of(run: LockedRun, action: Action) -> LockedReview | None:
    if action.approved_at is None:
        return None
    review = action.reviews.filter(kind=ReviewKind.APPROVAL).last()
    if review is None:
        return None
    review.action = action
    return review_in(run, review)


def _ask_a_person(
    run: LockedRun, action: Action, assessment: Assessment, request: ReviewRequest
) -> None:
    store_assessment(action, assessment)
    action.move_to(ActionStatus.PENDING, held=False, spot_check_rate=0)
    request = replace(request, key=f"action:{action.pk}", checkpoint=action.checkpoint)
    open_review(run, request, action)
