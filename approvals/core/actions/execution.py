"""One approval, one effect: claim an action, then report how it went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from django.utils import timezone

from approvals import audit
from approvals.core.actions import rechecking, spot_checks
from approvals.core.locks import Lease, LeaseLost, LockedRun, leased_writes, locked_run, review_in
from approvals.core.policies import active_version, may_be_switched_off
from approvals.core.reviews.lifecycle import ReviewRequest, close_review, open_review
from approvals.core.runs.wakeups import wake
from approvals.core.secrets import conceal
from approvals.models import Action, ActionStatus, KillSwitch, ReviewKind, ReviewStatus, Run
from approvals.policy import evaluator
from approvals.values.text import one_line

NOT_RETRIED = "An attempt was cut short, and the retry that would have settled it was stopped."
LONGEST_REPORTED_ERROR = 10_000
_RAN_IN_PART = "The tool had run as far as its pause."


@dataclass(frozen=True)
class Outcome:
    """How one attempt at a tool ended."""

    status: Literal["succeeded", "failed", "paused"]
    value: Any = None  # the result, the error, or the source of a tool that has paused
    fields: dict[str, Any] = field(default_factory=dict)  # more to store on the action


def claim(run: LockedRun, action: Action, request: ReviewRequest) -> bool:
    """True once for each approval: the caller may then run the tool.

    A worker locks the run under its lease, so that one which has been replaced cannot claim.
    `request` is the review to open, if an action that needed none has come to need one.
    """
    if action.status == ActionStatus.EXECUTING:
        wake(run)  # a parallel call is running it; look again for its result
    if action.status != ActionStatus.APPROVED or is_stopped(run, action, request):
        return False
    begin_attempt(action)
    return True


def release_together(
    run: LockedRun, actions: Sequence[Action], requests: Mapping[UUID, ReviewRequest]
) -> bool:
    """Hand approved actions to the graph that asked about them in one pause: all, or none.

    One that went while another was held would wait in the graph, past the reach of a kill switch.
    """
    approved = [action for action in actions if action.status == ActionStatus.APPROVED]
    stopped = [action for action in approved if is_stopped(run, action, requests[action.pk])]
    if any(action.status != ActionStatus.DENIED for action in stopped):
        return False
    for action in approved:
        if action not in stopped:
            begin_attempt(action, ActionStatus.RELEASED)
    return True


def take_back(action: Action, **fields: Any) -> None:
    """The graph is about to execute a call that it asked about, which then runs like any other."""
    if action.status == ActionStatus.RELEASED:
        action.move_to(ActionStatus.APPROVED, attempts=0, **fields)
    else:
        action.update(**fields)


def begin_attempt(action: Action, as_status: str = ActionStatus.EXECUTING) -> None:
    action.move_to(as_status, attempts=action.attempts + 1, held=False, paused=False)
    audit.record(f"action.{as_status}", action, attempt=action.attempts)


def is_stopped(run: LockedRun, action: Action, request: ReviewRequest | None = None) -> bool:
    """Whether the kill switch, a later policy or its age keeps an approved action waiting."""
    version = active_version()
    if version.number != action.policy_version_id and (
        denial := evaluator.read(version.policy, action.call).denial
    ):
        if action.may_have_run:
            ask_what_happened(run, action, NOT_RETRIED)
            return True
        for review in action.reviews.open():
            close_review(review_in(run, review), ReviewStatus.CANCELLED, audit.SYSTEM, denial)
        denial = f"{denial}. {_RAN_IN_PART}" if action.code else denial
        action.move_to(ActionStatus.DENIED, reason=denial, held=False, ended_at=timezone.now())
        audit.record("action.denied", action, tool=action.tool, policy_version=version.number)
        return True
    if rechecking.returns_for_policy(run, action, version, request):
        return True
    engaged = KillSwitch.objects.engaged() if may_be_switched_off() else ()
    if switches := [switch for switch in engaged if switch.covers(action.agent, action.tool)]:
        if not action.held:
            action.update(held=True)
            audit.record("action.held", action, switch=str(switches[0]))
        return True
    return rechecking.returns_as_stale(run, action, version, request)


def report(run: Run, action: Action, outcome: Outcome, actor: audit.Actor = audit.SYSTEM) -> bool:
    """Store how it went. False if the action has since ended some other way.

    It needs no lease: the effect has happened, even if the run was cancelled meanwhile.
    """
    value, status = conceal(run, outcome.value), outcome.status
    if status == "paused":  # it goes on by running again, so it is approved once more
        fields: dict[str, Any] = {"status": ActionStatus.APPROVED, "code": value, "ended_at": None}
    elif status == "failed":
        cause = one_line(value, LONGEST_REPORTED_ERROR) if run.elsewhere else value
        fields = {"status": status, "reason": cause, "ended_at": timezone.now()}
    else:
        fields = {"status": status, "result": value, "reason": "", "ended_at": timezone.now()}
    fields |= outcome.fields
    is_sampled = status == "succeeded" and spot_checks.is_picked(action)
    if not (run.elsewhere or is_sampled) and _stored_under_lease(run, action, status, fields):
        return True
    with locked_run(run.pk) as locked:
        if run.elsewhere and not _takes_report(locked, action, status, actor):
            return action.status == status
        if not (run.elsewhere or locked.is_held_under(run.lease) or _is_unchanged(action)):
            audit.record("action.reported_late", action, status=status, attempt=action.attempts)
            return False
        action.move_to(**fields)
        audit.record(f"action.{status}", action)
        if is_sampled:
            open_review(locked, spot_checks.request_for(action), action)
        if run.elsewhere:
            wake(locked)
    return True


def _stored_under_lease(run: Run, action: Action, status: str, fields: dict[str, Any]) -> bool:
    """The usual case, in one statement. False if the worker no longer has the run."""
    before = action.status
    try:
        with leased_writes(Lease(run.pk, run.lease)):
            action.move_to(**fields)
            audit.record(f"action.{status}", action)
    except LeaseLost:
        action.status = before
        return False
    return True


def _is_unchanged(action: Action) -> bool:
    """Its worker may have been given up for dead, and the attempt settled without it."""
    as_read = {"pk": action.pk, "status": action.status, "attempts": action.attempts}
    return Action.objects.filter(**as_read).exists()


def _takes_report(run: LockedRun, action: Action, status: str, actor: audit.Actor) -> bool:
    """Whether an agent elsewhere can report on this action.

    Its report says what has already happened, so it needs no claim first, and is never too late.
    """
    action.refresh_from_db()
    action.run = run
    if action.status == ActionStatus.APPROVED:
        begin_attempt(action)
    elif action.status == ActionStatus.UNKNOWN:
        for review in action.reviews.open():
            reason = "The agent has reported it since."
            close_review(review_in(run, review), ReviewStatus.CANCELLED, actor, reason)
        action.move_to(ActionStatus.EXECUTING)
    elif action.status not in (ActionStatus.EXECUTING, status):
        audit.record("action.report_refused", action, actor, status=status, stored=action.status)
    return action.status == ActionStatus.EXECUTING


def cancel(action: Action, actor: audit.Actor, reason: str) -> None:
    """End an action that has not started."""
    action.move_to(ActionStatus.CANCELLED, reason=reason, held=False, ended_at=timezone.now())
    audit.record("action.cancelled", action, actor)


def withdraw(run: LockedRun, action: Action, actor: audit.Actor, reason: str) -> None:
    """End an action that its graph no longer wants. If it may have run, ask a person."""
    if action.may_have_run:
        ask_what_happened(run, action, NOT_RETRIED)
    else:
        cancel(action, actor, f"{reason} {_RAN_IN_PART}" if action.code else reason)


def ask_to_rerun(run: LockedRun, action: Action) -> None:
    """Ask a person whether a tool that paused part-way may start again."""
    request = ReviewRequest(
        kind=ReviewKind.RERUN,
        key=f"rerun:{action.pk}:{action.attempts}",
        checkpoint=action.checkpoint,
    )
    open_review(run, request, action)


def retry_or_ask(run: LockedRun, action: Action, cause: str, *, run_goes_on: bool = True) -> None:
    """For an action that may have had its effect: retry it under its key, or ask a person."""
    if action.idempotent and run_goes_on:
        retry(run, action, cause)
    else:
        ask_what_happened(run, action, cause)


def retry(run: LockedRun, action: Action, cause: str) -> None:
    action.move_to(ActionStatus.APPROVED, failed_its_run=False, may_have_run=True, ended_at=None)
    audit.record("action.retried", action, free_text={"cause": cause})


def ask_what_happened(run: LockedRun, action: Action, cause: str) -> None:
    action.move_to(
        ActionStatus.UNKNOWN, failed_its_run=False, may_have_run=False, held=False, ended_at=None
    )
    audit.record("action.unknown", action, free_text={"cause": cause})
    request = ReviewRequest(
        kind=ReviewKind.UNKNOWN_OUTCOME,
        key=f"outcome:{action.pk}:{action.attempts}",
        checkpoint=action.checkpoint,
        prompt=cause,
    )
    open_review(run, request, action)
