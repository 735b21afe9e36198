"""What closing a review does to its action and its run. Call with the run locked."""

from typing import Any

from django.utils import timezone

from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, RunStatus, User
from approvals.services import audit, incidents, trust
from approvals.services.actions import execution, spot_checks
from approvals.services.reviews.lifecycle import close_review
from approvals.services.reviews.state_edits import state_has_key
from approvals.services.runs.control import cancel_locked
from approvals.services.runs.wakeups import wake
from approvals.values.text import period

CONFIRMED_WITHOUT_RESULT = "A person confirmed that this was done. Its result was not recorded."
_MERGED = "It is the same as an earlier one, which stands."


def judge_spot_check(review: Review, user: User, *, was_right: bool, reason: str) -> None:
    """The action has had its effect, so neither it nor its run changes."""
    close_review(
        review, ReviewStatus.APPROVED if was_right else ReviewStatus.REJECTED, user, reason
    )
    if not was_right:
        incidents.open_incident(user, incidents.Findings(reason), review.action)


def approve(review: Review, user: User, guidance: str) -> None:
    state = _with_verdict_state(review, "approve", guidance)
    close_review(review, ReviewStatus.APPROVED, user, guidance, state_edit=state)
    if review.action and review.kind == ReviewKind.RERUN:
        review.action.update(paused=False)
    elif action := review.action:
        action.move_to(ActionStatus.APPROVED, approved_at=timezone.now())
        trust.count_approved(action)
    wake(review.run)


def reject(review: Review, user: User, reason: str) -> None:
    review.state_edit = None  # an edit was part of what is being rejected
    state = _with_verdict_state(review, "reject", reason)
    close_review(review, ReviewStatus.REJECTED, user, reason, state_edit=state)
    if review.action and review.kind == ReviewKind.APPROVAL:
        _end(review.action, ActionStatus.REJECTED, reason=reason)
        trust.count_rejected(review.action)
    if review.rejection_cancels_run:
        cancel_locked(review.run, user, f"{user} cancelled the run: {reason}")
    else:
        wake(review.run)


def answer(review: Review, user: User, value: Any, reason: str) -> None:
    close_review(review, ReviewStatus.ANSWERED, user, reason, answer=value)
    if review.action and review.kind == ReviewKind.UNKNOWN_OUTCOME:
        _settle_outcome(review.action, value, user)
    elif review.action:
        _end(review.action, ActionStatus.ANSWERED, result=value)
    wake(review.run)


def merge(review: Review, user: User, reason: str) -> None:
    """The earlier call or question stands, and the replayed node is given that one."""
    confirmed = review.earlier | {"confirmed": True}
    close_review(
        review, ReviewStatus.CANCELLED, user, reason or _MERGED, earlier=confirmed, state_edit=None
    )
    if review.action:
        execution.cancel(review.action, user, _MERGED)
    wake(review.run)


def expire(review: Review) -> None:
    waited = period((review.expires_at or timezone.now()) - review.created_at)
    reason = f"Nobody decided within {waited}, so the review expired."
    close_review(review, ReviewStatus.EXPIRED, audit.SYSTEM, reason, state_edit=None)
    if review.is_spot_check:
        return
    if review.action and review.kind != ReviewKind.RERUN:
        _end(review.action, ActionStatus.EXPIRED, reason=reason)
    if review.kind in (ReviewKind.APPROVAL, ReviewKind.OUTPUT) and not review.rejection_cancels_run:
        wake(review.run)
    else:
        cancel_locked(review.run, audit.SYSTEM, reason)


def _settle_outcome(action: Action, finding: dict[str, Any], user: User) -> None:
    if finding["happened"]:
        result = finding.get("result", CONFIRMED_WITHOUT_RESULT)
        _end(action, ActionStatus.SUCCEEDED, result=result, replay=None, reason="")
        spot_checks.sample(action.run, action)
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
    goes_on, key = (
        verdict == "reject" and settings.get("reject") is not None,
        settings.get("reason_key"),
    )
    if goes_on and key and state_has_key(review, key):  # or the rejection could never land
        state[key] = reason
    return (state | (review.state_edit or {})) or None
