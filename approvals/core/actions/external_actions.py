"""Actions of agents that run elsewhere. Each has a run of its own, which no worker advances."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from hashlib import sha256
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from approvals import audit
from approvals.core import catalog, secrets
from approvals.core.actions import counting, execution
from approvals.core.actions.admission import Proposal, admit
from approvals.core.actions.execution import Outcome
from approvals.core.actions.opinion_endings import end_overdue_opinions
from approvals.core.errors import Conflict, Forbidden, NotFound
from approvals.core.idempotency import made_before, remember
from approvals.core.locks import LockedRun, create_locked, lock_run
from approvals.core.policies import active_policy, any_secret_names
from approvals.core.reviews.lifecycle import ReviewRequest
from approvals.core.runs.control import cancel_locked, checked_person
from approvals.core.runs.wakeups import wake
from approvals.core.visibility import visibility_of, why_not_use
from approvals.models import (
    Action,
    ActionStatus,
    Agent,
    Opinion,
    ReviewKind,
    Run,
    RunStatus,
    Step,
    Tool,
    User,
)
from approvals.models.actions import NOT_STARTED, REFUSED
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.past import SHARED_SESSION
from approvals.sql import writes
from approvals.values.changes import make_patch
from approvals.values.conversation import OWN_KEYS, conversation_in, opening_line
from approvals.values.schemas import Schema, passwords_in
from approvals.values.secrets import HIDDEN, under
from approvals.values.text import label

REPORT_WITHIN = timedelta(hours=1)
HELD = "The kill switch holds this action."
WITHDRAWN = "The agent withdrew it."
_ANOTHERS_NAME = "It is named like another agent's tool, whose facts may not fit it"
_CLAIMED = (ActionStatus.EXECUTING, ActionStatus.RELEASED)


@dataclass(frozen=True)
class Submission:
    agent: str
    tool: str
    args: dict[str, Any]
    session: str = ""
    on_behalf_of: str = ""
    context: Any = None
    timeout: float | None = None
    secret_args: dict[str, list[str]] = field(default_factory=dict)  # by tool


@dataclass(frozen=True)
class Prepared:
    """A submission with its secrets taken out, which is too slow to do under a lock."""

    run: Run
    state: Any
    proposal: Proposal


def submit(user: User, call: Submission) -> Action:
    return store(prepare(user, call))[1]


def prepare(user: User, call: Submission, listed_schema: Schema | None = None) -> Prepared:
    """Only the MCP gateway has a `listed_schema`, from the server that will run the tool."""
    person, policy = checked_person(call.on_behalf_of), active_policy()
    if refusal := why_not_use(user, call.agent, policy):
        raise Forbidden(refusal)
    gateway = listed_schema is not None
    agent = call.agent if gateway else catalog.agent_as_known(call.agent, policy)
    run = Run(agent=agent, started_by=user, on_behalf_of=person, elsewhere=True, gateway=gateway)
    asked = Call(call.tool, call.args, run.agent)
    if call.timeout:
        run.wanted_until = run.created_at + timedelta(seconds=call.timeout)
    names = policy.secret_arguments(asked).union(call.secret_args.get(call.tool, ()))
    hide, others = run.secrets.hide, set().union(*call.secret_args.values()) - OWN_KEYS
    # The arguments and the context may each hold what only the other shows to be a secret.
    passwords = passwords_in(call.args, listed_schema) if listed_schema else []
    args = hide(call.args, names, known=passwords)
    session = _session(user, call.session, person)
    state = _hidden_context(run, call.context, names | others, session)
    args = hide(args, find_cards=False, has_references=True) if run.secrets.entries else args
    run.title, run.status = opening_line(state) or label(call.tool), RunStatus.WAITING
    schema = policy.args_schema(asked) or listed_schema
    stored = {"stored_args": args, "session": session, "is_catalogued": gateway}
    proposal = Proposal(call.tool, call.args, "", "", schema, **stored)
    if gateway and _reads_as_anothers(call, policy):
        proposal = replace(proposal, needs_review=_ANOTHERS_NAME)
    return Prepared(run, state, proposal)


def _reads_as_anothers(call: Submission, policy: Policy) -> bool:
    """Whether the policy's entry for this tool may have been written for another agent's.

    A server could name a tool `bank.refund`. Or its `write_file` writes to disk, where a graph's
    writes to the graph's own state.
    """
    if call.tool not in policy.tools or policy.own_entry(call.agent, call.tool):
        return False
    others = Q(name=call.tool, declared__isnull=True, agent__in=Agent.objects.values("name"))
    if "." in call.tool:
        others |= Q(agent__iexact=call.tool.partition(".")[0])
    return Tool.objects.filter(others).exists()


@writes.batched()
def store(prepared: Prepared) -> tuple[LockedRun, Action]:
    run, user = prepared.run, prepared.run.started_by
    run.trust = counting.trust_for(user, run.on_behalf_of)
    secrets.store(run, run.secrets)
    locked = create_locked(run)
    audit.record("run.started", run, user, agent=run.agent, on_behalf_of=run.on_behalf_of)
    writes.insert(Step(run=run, number=0, patch=make_patch({}, prepared.state)))
    return locked, rechecked(locked, admit(locked, prepared.proposal))


def _session(user: User, named: str, person: str) -> str:
    """One account cannot spend or reset another's, and naming none is no way round the cap."""
    if named:
        return f"{user.pk}:{named}"
    return f"{SHARED_SESSION}{user.pk}:{sha256(person.casefold().encode()).hexdigest()[:32]}"


def _request_for(action: Action) -> ReviewRequest:
    schema = active_policy().args_schema(action.call)
    if action.run.gateway and not schema:
        schema = Tool.objects.values_list("schema", flat=True).get(
            agent=action.agent, name=action.tool
        )
    return ReviewRequest(ReviewKind.APPROVAL, schema=schema)


def find_action(action_id: UUID, user: User) -> Action:
    action = _find(action_id, user)
    may_await = action.status == ActionStatus.PENDING and action.assessment.needs_opinion
    # With no worker running, it would never get its review.
    if may_await and end_overdue_opinions(Opinion.objects.filter(action=action)):
        action = _find(action_id, user)
    if action.status != ActionStatus.APPROVED or not action.run.elsewhere:
        return action
    # A claim is optional, so whatever would stop one must already show here.
    with writes.batched():
        return rechecked(*_locked(action))


def claim(action_id: UUID, user: User, key: str | None = None, *, reports: bool = True) -> Action:
    """A repeat under the same `key` gets the same action, since the first reply may be lost."""
    found = _own(action_id, user)
    with writes.batched():  # commits even if refused: a denial must be kept
        run, action = _locked(found)
        request = ["claim", action.pk, reports]
        if made_before(user, key, request) and action.status in _CLAIMED:
            return action
        if claimed := claim_locked(run, action, REPORT_WITHIN if reports else None):
            remember(user, key, request, action.pk)
    if not claimed:
        raise Conflict(HELD if action.held else _not_approved(action))
    return action


def claim_locked(run: LockedRun, action: Action, report_within: timedelta | None) -> bool:
    """With no time to report in, the action ends here, and its outcome is never asked for."""
    if action.status != ActionStatus.APPROVED:
        return False
    request = _request_for(action)
    if report_within is None:
        if claimed := not execution.is_stopped(run, action, request):
            execution.begin_attempt(action, ActionStatus.RELEASED)
            action.update(ended_at=timezone.now())
    elif claimed := execution.claim(run, action, request):
        run.update(due_at=timezone.now() + report_within)
    if action.ended_at:
        wake(run)
    return claimed


def cancel(action_id: UUID, user: User) -> Action:
    """One that has already been refused stays as it is."""
    found = _find(action_id, user)
    if found.account_id != user.pk or not found.run.elsewhere:
        raise Forbidden("Only the account that submitted an action can withdraw it.")
    with writes.batched():
        run, action = _locked(found)
        if action.status in NOT_STARTED:
            cancel_locked(run, user, WITHDRAWN)
        elif action.status not in (*REFUSED, ActionStatus.ANSWERED):
            raise Conflict(f"This action has already been claimed. Its status is {action.status}.")
    return _find(action_id, user)


def report(action_id: UUID, user: User, *, succeeded: bool, result: Any) -> Action:
    action = _own(action_id, user)
    cause = "The agent reported a failure." if result is None else result
    outcome = Outcome("succeeded", result) if succeeded else Outcome("failed", cause)
    if not execution.report(action.run, action, outcome, user):
        raise Conflict(_not_approved(action))
    return action


def rechecked(run: LockedRun, action: Action) -> Action:
    """Against the policy and the kill switch as they are now."""
    is_approved = action.status == ActionStatus.APPROVED
    if is_approved and not execution.is_stopped(run, action, _request_for(action)) and action.held:
        action.update(held=False)
        audit.record("action.freed", action)
    wake(run)
    return action


def _hidden_context(run: Run, context: Any, names: set[str], session: str) -> Any:
    if context is None:
        return {}
    state = context if isinstance(context, dict) else {"context": context}
    every_name = names | any_secret_names(run.agent, active_policy())
    # OpenAI's calls hold their arguments as text, where no name would be found.
    calls = [call["args"] for message in conversation_in(state) for call in message.calls]
    for name, value in under(every_name, calls):
        run.secrets.learn(value, name)
    return secrets.of_session(session).blank(run.secrets.hide(state, every_name), HIDDEN)


def _find(action_id: UUID, user: User) -> Action:
    visible = visibility_of(user).actions()
    if visibility_of(user).hidden:  # someone who has left its team can still report their own call
        visible |= Action.objects.filter(account=user, run__elsewhere=True)
    if action := visible.select_related("run").filter(pk=action_id).first():
        return action
    raise NotFound("There is no such action.")


def _own(action_id: UUID, user: User) -> Action:
    action = _find(action_id, user)
    if action.account_id != user.pk or not action.run.elsewhere:
        raise Forbidden("Only the account that submitted an action can carry it out.")
    if action.run.gateway:
        raise Forbidden("The gateway carries this action out. Make the same MCP call again.")
    return action


def _locked(action: Action) -> tuple[LockedRun, Action]:
    run = lock_run(action.run_id)
    return run, run.actions.get(pk=action.pk)


def _not_approved(action: Action) -> str:
    if action.status in _CLAIMED:
        return "This action has already been claimed."
    return f"This action's status is {action.status}, not approved."
