"""Find the action that a call belongs to, or admit a new one, and take it one step on.

A review takes longer than a client waits, so the model makes the same call again. That call joins
the first one's action for as long as the action has a `GatewayCall`: until its result is delivered.
"""

import hmac
import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.actions import execution, external_actions
from approvals.core.actions.execution import Outcome
from approvals.core.actions.external_actions import Prepared, Submission
from approvals.core.errors import Invalid
from approvals.core.locks import LockedRun, lock_name, lock_run, locked_run
from approvals.core.policies import active_version, digest_key
from approvals.core.runs.control import cancel_locked
from approvals.integrations.mcp import definitions, results
from approvals.integrations.mcp.results import Result
from approvals.models import (
    Action,
    ActionStatus,
    CancelledRequest,
    GatewayCall,
    Review,
    ReviewKind,
    ReviewStatus,
    Run,
    User,
)
from approvals.models.actions import NOT_STARTED
from approvals.sql import writes
from approvals.values.schemas import schema_errors, schema_problem
from approvals.values.text import period

WAITS_FOR = timedelta(days=1)  # after the latest call
RESULT_KEPT_FOR = timedelta(hours=1)
# The process that runs a tool keeps renewing this. Once it passes, a worker asks what happened.
HEARD_FROM_WITHIN = timedelta(seconds=15)
# A delivery is recorded just after it is sent, and the same call may come again in between.
DELIVERY_TAKES = timedelta(seconds=2)
CANCELLATION_TAKES = timedelta(seconds=30)  # one that was sent as the result was on its way
AT_ONCE = 200

_UNSETTLED = (ActionStatus.EXECUTING, ActionStatus.UNKNOWN)
_CHANGED = "The tool changed while this call waited. List the tools, and make the call anew."


@dataclass
class ToolCall:
    account: User
    submission: Submission
    client_session: str
    request: str  # what a cancellation would name, if the client can send one
    arrived_at: datetime
    action_id: UUID | None = None  # once it has one

    @cached_property
    def key(self) -> str:
        """Keyed, since a short secret could be guessed from a plain digest."""
        asked = self.submission
        args = json.loads(json.dumps(asked.args), parse_float=_number)
        whose = [self.account.pk, self.client_session, asked.on_behalf_of]
        text = json.dumps([whose, asked.agent, asked.tool, args], sort_keys=True)
        return hmac.digest(digest_key(active_version()), text.encode(), "sha256").hex()


@dataclass(frozen=True)
class Step:
    """`run` means that the caller has claimed the action. `unreachable`, that it would have."""

    next: Literal["wait", "run", "await_result", "deliver", "tell", "look_again", "unreachable"]
    result: Result = field(default_factory=dict)  # for the model, if the call ends at this step
    action: Action | None = None
    args: Any = None  # to run it with


def advance(call: ToolCall, listed: dict[str, Any] | None, may_run: bool) -> Step:
    """`listed` is the tool as its server lists it now, or None if that cannot be known."""
    if listed:
        definitions.note_tool(call.submission.agent, listed)
    prepared = _prepared(call, listed) if listed and not call.action_id else None
    with writes.batched():
        if call.action_id is None:
            lock_name(f"gateway:{call.key}")
            earlier = _joinable(call.key)
            if earlier and _is_being_delivered(earlier):
                return Step("look_again")
            call.action_id = earlier.pk if earlier else None
        if call.action_id:
            run, action = _join(call.action_id, listed)
        elif prepared and listed:
            run, action = _admit(call, prepared, listed)
        else:
            return Step("unreachable")
        if action.status == ActionStatus.APPROVED and not action.held:
            if listed is None:
                return Step("unreachable")
            is_wanted = may_run and not _is_cancelled(call)
            if is_wanted and external_actions.claim_locked(run, action, HEARD_FROM_WITHIN):
                return Step("run", results.running(action.tool), action, action.real_args)
        if action.ended_at:
            GatewayCall.objects.filter(pk=action.pk).update(delivering_since=timezone.now())
    return _step_for(action, listed, ran_here=False)


def report(action: Action, account: User, result: Result, listed: dict[str, Any], ok: bool) -> Step:
    stored = {"replay": json.dumps(result).encode()}
    outcome = Outcome("succeeded" if ok else "failed", results.for_reviewers(result), stored)
    execution.report(action.run, action, outcome, account)
    return _step_for(action, listed, ran_here=True)


def report_unknown(action: Action, cause: str) -> Step:
    with locked_run(action.run_id) as run:
        action = run.actions.get(pk=action.pk)
        if action.status == ActionStatus.EXECUTING:
            execution.ask_what_happened(run, action, cause)
            run.update(due_at=None)
    return Step("tell", results.unknown(action, cause))


def renew(run_ids: list[UUID]) -> None:
    """For the tools that this process is running."""
    running = Run.objects.filter(pk__in=run_ids, due_at__isnull=False)
    running.update(due_at=timezone.now() + HEARD_FROM_WITHIN)


def end_delivery(call: ToolCall, was_sent: bool) -> None:
    """From then on, the same call is a new one."""
    if not was_sent or _is_cancelled(call):
        return
    joined = GatewayCall.objects.filter(action=call.action_id)
    if call.request:
        joined.update(delivered_to=call.request, delivering_since=timezone.now())
    else:
        joined.delete()


def note_cancellation(request: str) -> None:
    """It may reach another process than its request did, while that one's stream stays open."""
    CancelledRequest.objects.update_or_create(request=request, defaults={"at": timezone.now()})


def withdraw_abandoned_calls() -> None:
    """The sweep calls this."""
    now = timezone.now()
    if (cancellations := CancelledRequest.objects.filter(at__lt=now - RESULT_KEPT_FOR)).exists():
        cancellations.delete()
    old = GatewayCall.objects.filter(asked_at__lt=now - WAITS_FOR)
    for lapsed in old.filter(_has_lapsed())[:AT_ONCE]:
        with writes.batched():
            lock_name(f"gateway:{lapsed.key}")
            _joinable(lapsed.key)


def _number(written: str) -> float:
    """A model may write 5 as 5.0 the second time."""
    return int(number) if (number := float(written)).is_integer() else number


def _prepared(call: ToolCall, listed: dict[str, Any]) -> Prepared | Invalid:
    """A server might read "900" as 900, which the policy has not."""
    schema, args = listed["inputSchema"], call.submission.args
    if (errors := schema_errors(schema, args, "arguments")) and not schema_problem(schema):
        return Invalid(errors)
    return external_actions.prepare(call.account, call.submission, listed_schema=schema)


def _has_lapsed() -> Q:
    now = timezone.now()
    ran_long_ago = Q(action__attempts__gt=0, action__ended_at__lt=now - RESULT_KEPT_FOR)
    is_abandoned = Q(asked_at__lt=now - WAITS_FOR) & ~Q(action__status__in=_UNSETTLED)
    stopped = _stops().filter(action=OuterRef("action"), closed_at__lt=now - RESULT_KEPT_FOR)
    return ran_long_ago | is_abandoned | Q(Exists(stopped))


def _stops() -> QuerySet[Review]:
    """A person was asked what happened, and closed the matter without saying."""
    return Review.objects.filter(kind=ReviewKind.UNKNOWN_OUTCOME, status=ReviewStatus.REJECTED)


def _joinable(key: str) -> GatewayCall | None:
    """Call with the key locked. One whose time is up ends here."""
    calls = GatewayCall.objects.filter(key=key)
    needed = ("delivering_since", "delivered_to", "action__ended_at")
    earlier = calls.select_related("action").only(*needed).first()
    if earlier and earlier.delivered_to:
        if not _was_cancelled_on_its_way(earlier):
            calls.delete()
            return None
        calls.update(delivered_to="", delivering_since=None)
    if earlier is None or not calls.filter(_has_lapsed()).exists():
        return earlier
    run = lock_run(earlier.action.run_id)
    if run.actions.filter(status__in=NOT_STARTED).exists():
        cancel_locked(run, audit.SYSTEM, f"The agent has not asked for it in {period(WAITS_FOR)}.")
    calls.delete()
    return None


def _was_cancelled_on_its_way(delivered: GatewayCall) -> bool:
    sent_at = delivered.delivering_since
    assert sent_at
    moment = (sent_at - DELIVERY_TAKES, sent_at + CANCELLATION_TAKES)
    return CancelledRequest.objects.filter(pk=delivered.delivered_to, at__range=moment).exists()


def _is_being_delivered(earlier: GatewayCall) -> bool:
    since = earlier.delivering_since or earlier.action.ended_at
    return since is not None and timezone.now() - since < DELIVERY_TAKES


def _admit(
    call: ToolCall, prepared: Prepared | Invalid, listed: dict[str, Any]
) -> tuple[LockedRun, Action]:
    if isinstance(prepared, Invalid):
        raise prepared
    run, action = external_actions.store(prepared)
    writes.insert(GatewayCall(action=action, key=call.key, definition_stamp=_stamp(listed)))
    call.action_id = action.pk
    return run, action


def _stamp(listed: dict[str, Any]) -> str:
    return definitions.stamp_of(definitions.definition_of(listed))


def _join(action_id: UUID, listed: dict[str, Any] | None) -> tuple[LockedRun, Action]:
    run = lock_run(Action.objects.values_list("run", flat=True).get(pk=action_id))
    action, joined = run.actions.get(pk=action_id), GatewayCall.objects.filter(pk=action_id)
    joined.update(asked_at=timezone.now())
    has_changed = listed and not joined.filter(definition_stamp=_stamp(listed)).exists()
    if has_changed and action.status in NOT_STARTED:
        cancel_locked(run, audit.SYSTEM, _CHANGED)  # the reviewer judged another tool
        action = run.actions.get(pk=action_id)
    return run, external_actions.rechecked(run, action)


def _is_cancelled(call: ToolCall) -> bool:
    cancelled = CancelledRequest.objects.filter(request=call.request, at__gte=call.arrived_at)
    return bool(call.request) and cancelled.exists()


def _step_for(action: Action, listed: dict[str, Any] | None, *, ran_here: bool) -> Step:
    if action.status == ActionStatus.EXECUTING:
        return Step("await_result", results.running(action.tool), action)
    if action.status == ActionStatus.UNKNOWN:
        if stop := _stops().filter(action=action).first():
            return Step("tell", results.stopped(action, stop.reason))
        return Step("tell", results.unknown(action, "Its result never came."))
    if action.status == ActionStatus.APPROVED and not action.held:
        return Step(
            "tell", results.error(f"Not run yet: {action.tool} is approved. Call it again.")
        )
    if action.status in NOT_STARTED:
        return Step("wait", results.waiting(action.tool, is_held=action.held), action)
    result = results.of_ended(action, listed)
    if action.replay is not None and not ran_here:
        at = f"{action.ended_at:%H:%M:%S} UTC"
        note = f"This is the result of the same call, which ended at {at}. It did not run twice."
        result = results.with_note(result, note)
    return Step("deliver", result)
