"""What closing a review does to its action and its run."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals import audit
from approvals.core.actions import counting, execution, spot_checks
from approvals.core.locks import LockedReview, LockedRun, run_of
from approvals.core.reviews.lifecycle import close_review
from approvals.core.reviews.state_edits import state_has_key
from approvals.core.runs.control import cancel_locked
from approvals.core.runs.wakeups import wake
from approvals.insights.incidents import log
from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, RunStatus, User
from approvals.values.text import period

CONFIRMED_WITHOUT_RESULT = "A person confirmed that this was done. Its result was not recorded."
_MERGED = "It is the same as an earlier one, which stands."


def judge_spot_check(review: LockedReview, user: User, *, was_right: bool, reason: str) -> None:
    """The action has had its effect, so neither it nor its run changes."""
    close_review(
        review, ReviewStatus.APPROVED if was_right else ReviewStatus.REJECTED, user, reason
    )
    if not was_right:
        log.open_incident(user, log.Findings(reason), review.action)


def approve(review: LockedReview, user: User, guidance: str) -> None:
    state = _with_verdict_state(review, "approve", guidance)
    close_review(review, ReviewStatus.APPROVED, user, guidance, state_edit=state)
    if review.action and review.kind == ReviewKind.RERUN:
        review.action.update(paused=False)
    elif action := review.action:
        action.move_to(ActionStatus.APPROVED, approved_at=timezone.now())
        counting.count_approved(action)
    wake(run_of(review))


def reject(review: LockedReview, user: User, reason: str) -> None:
    review.state_edit = None  # an edit was part of what is being rejected
    state = _with_verdict_state(review, "reject", reason)
    close_review(review, ReviewStatus.REJECTED, user, reason, state_edit=state)
    if review.action and review.kind == ReviewKind.APPROVAL:
        _end(review.action, ActionStatus.REJECTED, reason=reason)
        counting.count_rejected(review.action)
    if review.rejection_cancels_run:
        cancel_locked(run_of(review), user, f"{user} cancelled the run: {reason}")
    else:
        wake(run_of(review))


def answer(review: LockedReview, user: User, value: Any, reason: str) -> None:
    close_review(review, ReviewStatus.ANSWERED, user, reason, answer=value)
    if review.action and review.kind == ReviewKind.UNKNOWN_OUTCOME:
        _settle_outcome(run_of(review), review.action, value, user)
    elif review.action:
        _end(review.action, ActionStatus.ANSWERED, result=value)
    wake(run_of(review))


def merge(review: LockedReview, user: User, reason: str) -> None:
    """The earlier call or question stands, and the replayed node is given that one."""
    confirmed = review.earlier | {"confirmed": True}
    close_review(
        review, ReviewStatus.CANCELLED, user, reason or _MERGED, earlier=confirmed, state_edit=None
    )
    if review.action:
        execution.cancel(review.action, user, _MERGED)
    wake(run_of(review))


def expire(review: LockedReview) -> None:
    waited = (review.expires_at or timezone.now()) - review.created_at
    if waited > timedelta(minutes=10):  # one that was reopened has waited an odd number of seconds
        waited -= waited % timedelta(minutes=60 if waited.days else 1)
    reason = f"Nobody decided within {period(waited)}, so the review expired."
    close_review(review, ReviewStatus.EXPIRED, audit.SYSTEM, reason, state_edit=None)
    if review.action and review.rules.expiry_ends_action:
        _end(review.action, ActionStatus.EXPIRED, reason=reason)
    if review.rules.expiry_cancels_run(review):
        cancel_locked(run_of(review), audit.SYSTEM, reason)
    elif review.rules.blocks_its_run:
        wake(run_of(review))


def _settle_outcome(run: LockedRun, action: Action, finding: dict[str, Any], user: User) -> None:
    if finding["happened"]:
        result = finding.get("result", CONFIRMED_WITHOUT_RESULT)
        _end(action, ActionStatus.SUCCEEDED, result=result, replay=None, reason="")
        spot_checks.sample(run, action)
    elif action.run.status in (RunStatus.CANCELLED, RunStatus.COMPLETED):
        reason = f"It did not happen, and the run is {action.run.status}."
        _end(action, ActionStatus.CANCELLED, reason=reason)
    else:
        action.move_to(ActionStatus.APPROVED)
    audit.record("action.settled", action, user, happened=finding["happened"])


def _end(action: Action, status: ActionStatus, **fields: Any) -> None:
    action.move_to(status, ended_at=timezone.now(), **fields)


def _with_verdict_state(review: Review, verdict: str, reason: str) -> dict[str, Any] | None:
    settings = review.state_on_verdict or {}
    state = dict(settings.get(verdict) or {})
    goes_on = verdict == "reject" and settings.get("reject") is not None
    key = settings.get("reason_key")
    if goes_on and key and state_has_key(review, key):  # or the rejection could never land
        state[key] = reason
    return (state | (review.state_edit or {})) or None
