"""One approval, one effect: claim an action, then record how it went."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals.models import Action, ActionStatus, KillSwitch, ReviewKind, ReviewStatus, Run
from approvals.models.compiled import compiled_once
from approvals.models.states import IllegalTransition
from approvals.policy import evaluator
from approvals.services import audit
from approvals.services.actions import rechecking, spot_checks
from approvals.services.locks import locked_run
from approvals.services.policies import active_version
from approvals.services.reviews.lifecycle import ReviewRequest, close_review, open_review
from approvals.services.runs.wakeups import wake

NOT_RETRIED = "An attempt was cut short, and the retry that would have settled it was stopped."
_RAN_IN_PART = "The tool had run as far as its pause."
_WHAT_HAPPENED = {
    "type": "object",
    "properties": {"happened": {"type": "boolean"}, "result": {}},
    "required": ["happened"],
    "additionalProperties": False,
}


def claim(run: Run, action: Action, request: ReviewRequest) -> bool:
    """True once for each approval: the caller may then run the tool.

    Call with the run locked under the worker's lease, so that a replaced worker cannot claim.
    `request` is the review to open, if an action that needed none has come to need one.
    """
    if action.status == ActionStatus.EXECUTING:
        wake(run)  # a twin call is running it; look again for its result
    if action.status != ActionStatus.APPROVED or is_stopped(action, request):
        return False
    begin_attempt(action)
    return True


def release_together(actions: Sequence[Action], requests: Mapping[UUID, ReviewRequest]) -> bool:
    """Hand approved actions to the graph that asked about them in one pause: all, or none.

    One that went while another was held would wait in the graph, past the reach of a kill switch.
    """
    approved = [action for action in actions if action.status == ActionStatus.APPROVED]
    stopped = [action for action in approved if is_stopped(action, requests[action.pk])]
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


def is_stopped(action: Action, request: ReviewRequest | None = None) -> bool:
    """A later policy can stop an approved action, though it can never release a waiting one."""
    version = active_version()
    if version.number != action.policy_version_id and (
        denial := evaluator.read(version.policy, action.call).denial
    ):
        if action.may_have_run:
            ask_what_happened(action.run, action, NOT_RETRIED)
            return True
        for review in action.reviews.open():
            close_review(review, ReviewStatus.CANCELLED, audit.SYSTEM, denial)
        denial = f"{denial}. {_RAN_IN_PART}" if action.code else denial
        action.move_to(ActionStatus.DENIED, reason=denial, held=False, ended_at=timezone.now())
        audit.record("action.denied", action, tool=action.tool, policy_version=version.number)
        return True
    if rechecking.returns_for_policy(action, version, request):
        return True
    if switches := [s for s in _engaged_switches() if s.covers(action.agent, action.tool)]:
        if not action.held:
            action.update(held=True)
            audit.record("action.held", action, switch=str(switches[0]))
        return True
    return rechecking.returns_as_stale(action, version.policy, request)


def record_success(action: Action, result: Any, replay: bytes | None, **fields: Any) -> None:
    _record(action, ActionStatus.SUCCEEDED, result=result, replay=replay, reason="", **fields)


def record_failure(action: Action, error: str, replay: bytes | None, **fields: Any) -> None:
    _record(action, ActionStatus.FAILED, reason=error, replay=replay, **fields)


def cancel(action: Action, actor: audit.Actor, reason: str) -> None:
    """For one that has not started. Call with the run locked."""
    action.move_to(ActionStatus.CANCELLED, reason=reason, held=False, ended_at=timezone.now())
    audit.record("action.cancelled", action, actor)


def withdraw(action: Action, actor: audit.Actor, reason: str) -> None:
    """For one that will not be called for again. Call with the run locked."""
    if action.may_have_run:
        ask_what_happened(action.run, action, NOT_RETRIED)
    else:
        cancel(action, actor, f"{reason} {_RAN_IN_PART}" if action.code else reason)


def record_pause(action: Action, **fields: Any) -> None:
    """The tool paused part-way, as one that runs a sub-agent does. It goes on by running again."""
    _record(action, ActionStatus.APPROVED, event="action.paused", **fields)


def ask_to_rerun(run: Run, action: Action) -> None:
    """For a tool that paused part-way, once what it waited for is settled."""
    request = ReviewRequest(
        kind=ReviewKind.RERUN,
        key=f"rerun:{action.pk}:{action.attempts}",
        checkpoint=action.checkpoint,
    )
    open_review(run, request, action)


def _record(action: Action, status: str, event: str = "", **fields: Any) -> None:
    # Needs no lease: the effect has happened, even if the run was cancelled meanwhile.
    with locked_run(action.run_id) as run:
        ended_at = None if status == ActionStatus.APPROVED else timezone.now()
        try:
            action.move_to(status, Q(attempts=action.attempts), ended_at=ended_at, **fields)
        except IllegalTransition:  # its worker was given up for dead
            audit.record("action.reported_late", action, status=status, attempt=action.attempts)
            return
        audit.record(event or f"action.{status}", action)
        if status == ActionStatus.SUCCEEDED:
            spot_checks.sample(run, action)


def retry_or_ask(run: Run, action: Action, cause: str, *, run_goes_on: bool = True) -> None:
    """For an action that may have had its effect: retry it under its key, or ask a person.

    Call with the run locked.
    """
    if action.idempotent and run_goes_on:
        retry(run, action, cause)
    else:
        ask_what_happened(run, action, cause)


def retry(run: Run, action: Action, cause: str) -> None:
    action.move_to(ActionStatus.APPROVED, failed_its_run=False, may_have_run=True, ended_at=None)
    audit.record("action.retried", action, cause=run.secrets.mask(cause))


def ask_what_happened(run: Run, action: Action, cause: str) -> None:
    action.move_to(
        ActionStatus.UNKNOWN, failed_its_run=False, may_have_run=False, held=False, ended_at=None
    )
    audit.record("action.unknown", action, cause=run.secrets.mask(cause))
    request = ReviewRequest(
        kind=ReviewKind.UNKNOWN_OUTCOME,
        key=f"outcome:{action.pk}:{action.attempts}",
        checkpoint=action.checkpoint,
        prompt=cause,
        schema=_WHAT_HAPPENED,
    )
    open_review(run, request, action)


@compiled_once
def _engaged_switches() -> QuerySet[KillSwitch]:
    return KillSwitch.objects.engaged()
