"""Find or propose a guarded call's action, let it run once, and record how it ended."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from django.db.models import Q, QuerySet
from langgraph.errors import ParentCommand

from agents.gate import stored_results
from agents.gate.failures import Failures
from agents.gate.host import ActionRejected, Ending, Finished, Permit, ToolUse
from agents.gate.identity import Entry, Identity, digest
from agents.gate.journal import Journal, entry_of_action
from agents.gate.visits import Pause
from agents.plain_json import to_json
from agents.runner.log_context import keep_out_of_logs
from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, Run
from approvals.models.actions import REFUSED
from approvals.models.compiled import compiled_once
from approvals.policy.facts import Call, Declaration
from approvals.services.actions import execution
from approvals.services.actions.proposing import Proposal, propose
from approvals.services.policies import active_policy
from approvals.services.reviews.reopening import reopen
from approvals.services.runs.wakeups import wake
from approvals.values.changes import changes, same
from approvals.values.text import one_line

MOST_CODE = 6_000
_CHANGED = "The call that was approved differs from the one that is about to run"
# Tools that only run a sub-agent, which goes on from its own checkpoints.
_DELEGATING_MODULES = ("deepagents.middleware.subagents",)


def call_name(tool: str) -> str:
    return f"call:{tool}"


class Admission:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.failures = Failures()
        self.running: dict[str, tuple[Action, ToolUse]] = {}

    def admit(self, use: ToolUse) -> Permit | Finished:
        with self.journal.locked_run() as run:
            action, entry, reviews = self._find_or_propose(run, use)
            must_wait = _waits_for_edit(action, reviews, use) or self._waits_to_rerun(run, action)
            claimed = not must_wait and self._claim(run, action, use)
        keep_out_of_logs(action.run_id, action.secrets)
        if must_wait:
            raise Pause.until(action.pk)
        if not claimed:
            return self._outcome(action, reviews, use)
        self.running[entry.id] = action, use
        return Permit(entry.id, action.args, _note(action, reviews), entry)

    def report(self, permit: Permit, ending: Ending) -> None:
        (action, use), entry = self.running.pop(permit.key), permit.entry
        assert entry
        fields = {}
        if ending.owner is not None:
            entry.identity = replace(
                entry.identity, owner_after=digest(ending.owner, self.journal.key)
            )
            fields["identity"] = entry.identity.to_json()
        entry.is_settled = ending.paused_in is None
        if function := ending.paused_in:
            delegates = getattr(function, "__module__", "") in _DELEGATING_MODULES
            must_ask = not _may_restart(action, unless_declared=delegates)
            execution.record_pause(action, paused=must_ask, code=_source_of(function), **fields)
        elif error := ending.error:
            self.failures.add(action.pk, use.place, error)
            cause, packed = f"{type(error).__name__}: {error}", stored_results.pack_error(error)
            execution.record_failure(action, cause, packed, **fields)
        else:
            value = ending.value
            shown = to_json(value.args[0] if isinstance(value, ParentCommand) else value)
            packed = stored_results.pack_value(value, for_model=use.from_model)
            execution.record_success(action, shown, packed, **fields)

    def _find_or_propose(self, run: Run, use: ToolUse) -> tuple[Action, Entry, list[Review]]:
        """With the reviews that the action had before now."""
        id, name = uuid4(), call_name(use.tool)
        identity = self.journal.identity(use.place, name, use.particulars, str(id))
        keys = key_of(run.agent, use.tool, use.declared)
        if entry := self.journal.find(use.place, identity, use.args, key_of=keys):
            (action,) = _action(UUID(entry.id))
            action.run = run
            return action, entry, _reviews_of(action.pk)
        if asked := self._approved_through_graph(run, use, identity):
            entry = self.journal.get(asked.pk) or entry_of_action(asked)
            entry.identity, entry.is_settled = Identity(**asked.identity), False
            return asked, self.journal.add(use.place, entry), _reviews_of(asked.pk)
        return *self._propose(run, use, Entry(str(id), identity, use.args, is_action=True)), []

    def _propose(
        self, run: Run, use: ToolUse, new: Entry, *, is_deferred: bool = False
    ) -> tuple[Action, Entry]:
        """Raising here rolls the proposal back."""
        visit, earlier = use.place.visit, self.journal.left_out(use.place, new)
        proposal = Proposal(
            id=UUID(new.id),
            tool=use.tool,
            args=use.args,
            scope=use.place.scope,
            checkpoint=visit.checkpoint,
            schema=use.schema,
            declared=use.declared,
            idempotent=use.idempotent,
            in_subgraph=visit.in_subgraph,
            identity=new.identity.to_json(),
            needs_review=_CHANGED if use.approval else "",
            earlier=earlier,
        )
        action = propose(run, proposal, self.journal.next_position(visit, new.identity.name))
        waits = action.status == ActionStatus.PENDING
        if waits and use.unreadable:
            raise RuntimeError(
                f"{use.tool} did not run. Its object holds a {use.unreadable}, so after a review "
                "it could not be told from another. Make the object once, outside the node, and "
                "pass what varies as an argument."
            )
        if waits and earlier and not is_deferred:
            # What looks left out may be a parallel call that has yet to come in.
            use.place.caller.take(new, use.place.execution)
            visit.deferred.append(partial(self._propose_deferred, use, new))
            raise Pause.until(new.id)
        if not waits and use.place.follows_a_pause and not is_deferred:
            raise Pause()  # the node may have taken that pause for a result
        return action, self.journal.add(use.place, entry_of_action(action))

    def _propose_deferred(self, use: ToolUse, new: Entry) -> None:
        with self.journal.locked_run() as run:
            action, _ = self._propose(run, use, new, is_deferred=True)
            if action.status != ActionStatus.PENDING:
                wake(run)

    def _approved_through_graph(self, run: Run, use: ToolUse, wanted: Identity) -> Action | None:
        if use.approval is None:
            return None
        (action,) = _action(use.approval.action)
        action.run, identity = run, Identity(**action.identity)
        is_as_shown = same(use.args, action.args) or same(use.args, action.proposed_args)
        is_as_asked = identity.validated and identity.source == wanted.source
        if action.tool != use.tool or not (is_as_shown or is_as_asked):
            return None
        if not identity.executes:
            identity = replace(identity, executes=True)
            fields = {"identity": identity.to_json(), "idempotent": use.idempotent}
            execution.take_back(action, checkpoint=use.place.visit.checkpoint, **fields)
        return action

    def _waits_to_rerun(self, run: Run, action: Action) -> bool:
        """A tool that paused part-way would repeat what it did before the pause."""
        if not (action.paused and action.status == ActionStatus.APPROVED):
            return False
        if execution.is_stopped(action):
            return action.status == ActionStatus.APPROVED
        if _may_restart(action) and not action.reviews.open().exists():
            return False
        ids = [entry.id for entry in self.journal.inside(str(action.pk)) if entry.content is None]
        inner = list(run.actions.filter(pk__in=ids, status=ActionStatus.APPROVED))
        waiting = run.reviews.open().filter(Q(pk__in=ids) | Q(action__in=[*ids, action.pk]))
        is_held = any(execution.is_stopped(other) and other.held for other in inner)
        if not (is_held or waiting.exists()):
            # The innermost first, so that the outer ones start again only once.
            paused = (a for a in reversed(inner) if a.paused and not a.ended_at)
            execution.ask_to_rerun(run, next((a for a in paused if not _may_restart(a)), action))
        return True

    def _claim(self, run: Run, action: Action, use: ToolUse) -> bool:
        has_failed = action.status == ActionStatus.FAILED
        if action.idempotent and has_failed and self.failures.is_retried(action.pk, use):
            execution.retry_or_ask(run, action, "The graph retried it after an error.")
        return execution.claim(run, action)

    def _outcome(self, action: Action, reviews: list[Review], use: ToolUse) -> Finished:
        if action.ended_at and (entry := self.journal.get(action.pk)):
            entry.is_settled = True
        if action.status == ActionStatus.SUCCEEDED and action.replay is not None:
            value = stored_results.unpack_value(bytes(action.replay), use.tool)
            return Finished(value, _note(action, reviews))
        if action.status in (ActionStatus.SUCCEEDED, ActionStatus.ANSWERED):
            return Finished(action.result, stands_in=True)
        if action.status == ActionStatus.FAILED:
            stored = stored_results.unpack_error(bytes(action.replay or b""), use.tool)
            raise self.failures.replayed(action.pk, use.place, stored)
        if action.status not in REFUSED:
            raise Pause.until(action.pk)
        raise ActionRejected(action.reason)


def has_edit_on_its_way(review: Review) -> bool:
    """It was decided while the node was running, which must see the edited state first."""
    return review.state_edit is not None and not review.state_edit_checked


def key_of(agent: str, tool: str, declared: Declaration | None) -> Callable[[Any], Any]:
    """Under the policy in force, so that a key which an admin adds reaches the runs that wait."""
    return lambda args: active_policy().key_of(Call(tool, args, agent, declared=declared))


def _may_restart(action: Action, *, unless_declared: bool = False) -> bool:
    resumable = active_policy().facts_for(action.call).resumable
    return action.idempotent or (unless_declared if resumable is None else resumable)


def _source_of(function: Callable[..., Any]) -> str:
    with suppress(OSError, TypeError):
        code = textwrap.dedent(inspect.getsource(function))
        return code if len(code) <= MOST_CODE else f"{code[:MOST_CODE]}\n…"
    return ""


def _waits_for_edit(action: Action, reviews: list[Review], use: ToolUse) -> bool:
    """For a state edit to reach the graph, or for a person to mend arguments that do not fit."""
    if any(map(has_edit_on_its_way, reviews)):
        return True
    is_untried = action.status == ActionStatus.APPROVED and not action.attempts
    # A tool's own validators know more than its schema, and only a worker has them.
    is_changed = is_untried and action.was_edited
    if is_changed and (problem := use.problem_with(action.args)):
        review = action.reviews.get(status=ReviewStatus.APPROVED)
        review.checkpoint = action.checkpoint  # the graph may have asked a step earlier
        reopen(review, problem)
        return True
    return False


def _note(action: Action, reviews: list[Review]) -> str:
    """Tells the agent what a reviewer changed or advised."""
    if action.approved_at is None:
        return ""
    mask, notes = action.secrets.mask, []
    if action.was_edited:
        edits = [
            f"{change.place} from {one_line(change.old, 200)} to {one_line(change.new, 2_000)}"
            for change in changes(mask(action.proposed_args), mask(action.args))
        ]
        notes.append(f"A reviewer changed {'; '.join(edits) or 'a secret'} before this ran.")
    approvals = (r for r in reviews if (r.kind, r.status) == (ReviewKind.APPROVAL, "approved"))
    notes += [f"The reviewer adds: {review.reason}" for review in approvals if review.reason]
    return " ".join(notes)


@compiled_once
def _action(pk: UUID) -> QuerySet[Action]:
    return Action.objects.filter(pk=pk).order_by()


@compiled_once
def _reviews_of(action_id: UUID) -> QuerySet[Review]:
    verdict = ("kind", "status", "reason", "state_edit", "state_edit_checked")
    return Review.objects.filter(action=action_id).only(*verdict)
