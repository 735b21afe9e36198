"""Actions of agents that run elsewhere. Each has a run of its own, which no worker advances."""

from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from approvals.models import (
    Action,
    ActionStatus,
    ReviewKind,
    ReviewStatus,
    Run,
    RunStatus,
    Step,
    User,
)
from approvals.models.actions import SHARED_SESSION
from approvals.models.compiled import prepared_statements
from approvals.policy.facts import Call
from approvals.services import audit, catalog
from approvals.services.actions import execution
from approvals.services.actions.proposing import Proposal, propose
from approvals.services.errors import Conflict, Forbidden, NotFound
from approvals.services.locks import lock_run
from approvals.services.policies import active_policy
from approvals.services.reviews.lifecycle import ReviewRequest, close_review
from approvals.services.runs.control import checked_person
from approvals.services.runs.wakeups import wake
from approvals.services.trust import trust_for
from approvals.values.changes import make_patch
from approvals.values.conversation import opening_line
from approvals.values.text import label, one_line

REPORT_WITHIN = timedelta(hours=1)
HELD = "The kill switch holds this action."


@dataclass(frozen=True)
class Submission:
    agent: str
    tool: str
    args: dict[str, Any]
    session: str = ""
    on_behalf_of: str = ""
    context: Any = None


@transaction.atomic
@prepared_statements()
def submit(user: User, call: Submission) -> Action:
    person, state = checked_person(call.on_behalf_of), _as_state(call.context)
    policy = active_policy()
    if refusal := policy.why_not_as(call.agent, user.username):
        raise Forbidden(refusal)
    run = Run.objects.create(
        agent=catalog.agent_as_known(call.agent, policy),
        title=opening_line(state) or label(call.tool),
        started_by=user,
        on_behalf_of=person,
        trust=trust_for(user, person),
        status=RunStatus.WAITING,
        elsewhere=True,
    )
    audit.record("run.started", run, user, agent=run.agent, on_behalf_of=person)
    Step.objects.create(run=run, number=0, patch=make_patch({}, state))
    schema = policy.args_schema(Call(call.tool, call.args, run.agent))
    session = _session(user, call.session, person)
    proposal = Proposal(call.tool, call.args, "", "", schema, session=session)
    return _rechecked(run, propose(run, proposal))


def _session(user: User, named: str, person: str) -> str:
    """One account cannot spend or reset another's, and naming none is no way round the cap."""
    if named:
        return f"{user.pk}:{named}"
    return f"{SHARED_SESSION}{user.pk}:{sha256(person.casefold().encode()).hexdigest()[:32]}"


def _request_for(action: Action) -> ReviewRequest:
    return ReviewRequest(ReviewKind.APPROVAL, schema=active_policy().args_schema(action.call))


def find_action(action_id: UUID, user: User) -> Action:
    action = _find(action_id, user)
    if action.status != ActionStatus.APPROVED or not action.run.elsewhere:
        return action
    # A claim is optional, so whatever would stop one must already show here.
    with transaction.atomic():
        return _rechecked(*_locked(action))


def claim(action_id: UUID, user: User) -> Action:
    found = _own(action_id, user)
    with transaction.atomic():  # commits even if refused: a denial must be kept
        run, action = _locked(found)
        if claimed := execution.claim(run, action, _request_for(action)):
            run.update(due_at=timezone.now() + REPORT_WITHIN)
        wake(run)
    if not claimed:
        raise Conflict(HELD if action.held else _not_approved(action))
    return action


def report(action_id: UUID, user: User, *, succeeded: bool, result: Any) -> Action:
    found = _own(action_id, user)
    status = ActionStatus.SUCCEEDED if succeeded else ActionStatus.FAILED
    with transaction.atomic():
        run, action = _locked(found)
        _mark_executing(action, user)
        if action.status == ActionStatus.EXECUTING and succeeded:
            execution.record_success(action, result, replay=None)
        elif action.status == ActionStatus.EXECUTING:
            cause = "The agent reported a failure." if result is None else run.secrets.mask(result)
            execution.record_failure(action, one_line(cause, 10_000), replay=None)
        elif action.status != status:
            audit.record("action.report_refused", action, user, status=status, stored=action.status)
        wake(run)
    if action.status != status:
        raise Conflict(_not_approved(action))
    return action


def _mark_executing(action: Action, user: User) -> None:
    """A report says what has happened, so it is taken without a claim, and however late."""
    if action.status == ActionStatus.APPROVED:
        execution.begin_attempt(action)
    elif action.status == ActionStatus.UNKNOWN:
        for review in action.reviews.open():
            close_review(review, ReviewStatus.CANCELLED, user, "The agent has reported it since.")
        action.move_to(ActionStatus.EXECUTING)


def _rechecked(run: Run, action: Action) -> Action:
    """Against the policy and the kill switch as they are now."""
    is_approved = action.status == ActionStatus.APPROVED
    if is_approved and not execution.is_stopped(action, _request_for(action)) and action.held:
        action.update(held=False)
        audit.record("action.freed", action)
    wake(run)
    return action


def _as_state(context: Any) -> dict[str, Any]:
    if context is None or isinstance(context, dict):
        return context or {}
    return {"context": context}


def _find(action_id: UUID, user: User) -> Action:
    visible = Action.objects.all() if user.can_review else Action.objects.filter(account=user)
    if action := visible.select_related("run").filter(pk=action_id).first():
        return action
    raise NotFound("There is no such action.")


def _own(action_id: UUID, user: User) -> Action:
    action = _find(action_id, user)
    if action.account_id != user.pk or not action.run.elsewhere:
        raise Forbidden("Only the account that submitted an action can carry it out.")
    return action


def _locked(action: Action) -> tuple[Run, Action]:
    run = lock_run(action.run_id)
    return run, run.actions.get(pk=action.pk)


def _not_approved(action: Action) -> str:
    if action.status == ActionStatus.EXECUTING:
        return "This action has already been claimed."
    return f"This action's status is {action.status}, not approved."
