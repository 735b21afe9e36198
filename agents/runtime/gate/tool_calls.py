"""Find or propose a guarded call's action, let it run once, and record how it ended."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from django.db.models import QuerySet
from langgraph.errors import ParentCommand

from agents.runtime.gate import reruns, retries
from agents.runtime.gate.journal import Journal
from agents.runtime.gate.left_out import LeftOut
from agents.runtime.gate.retries import Failures
from agents.sdk import stored_results
from agents.sdk.call_identity.digests import Entry, Identity, digest
from agents.sdk.host import ActionRejected, Ending, Finished, Permit, ToolUse
from agents.sdk.plain_json import to_json
from agents.sdk.visits import Pause
from approvals.core.actions import admission, execution
from approvals.core.actions.admission import Proposal
from approvals.core.actions.execution import Outcome
from approvals.core.actions.notes import reviewers_note
from approvals.core.catalog import is_as_noted
from approvals.core.locks import LockedRun, action_by_id, review_in
from approvals.core.policies import active_policy
from approvals.core.reviews.lifecycle import ReviewRequest, reopen
from approvals.core.runs.wakeups import wake
from approvals.core.secrets import conceal
from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, Run
from approvals.models.actions import REFUSED, SETBACKS
from approvals.policy.facts import Call, Declaration
from approvals.sql.compiled import compiled_once
from approvals.values.changes import same

_CHANGED = "The call that was approved differs from the one that is about to run"


def call_name(tool: str) -> str:
    return f"call:{tool}"


class ToolCalls:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.failures = Failures()
        self.running: dict[str, tuple[Action, ToolUse]] = {}

    def admit(self, use: ToolUse) -> Permit | Finished:
        """A permit to run the tool, or its earlier result. Raises Pause if it must wait."""
        turn = self.journal.turn
        identity = self.journal.identity(
            use.site, call_name(use.tool), use.particulars, str(uuid4())
        )
        keys = key_of(turn.run.agent, use.tool, use.declared)
        entry = self.journal.find(use.site, identity, use.args, key_of=keys)
        # Also in a replay, since an argument may have become a secret after the call was stored.
        call = Call(use.tool, {}, turn.run.agent, declared=use.declared)
        names, rows = turn.policy.secret_arguments(call), self.journal.as_loaded
        stored = conceal(turn.run, use.args, names, known=use.secrets)
        if entry and (action := rows.unchanged_action(entry.id)):
            reviews, claimed = rows.reviews_of[action.pk], False
            must_wait = any(map(has_edit_on_its_way, reviews))
        else:
            with self.journal.locked_run(use.site) as run:
                action, entry, reviews = self._find_or_propose(run, use, stored, identity, entry)
                must_wait = _waits_for_edit(run, action, reviews, use)
                must_wait = must_wait or reruns.must_wait(self.journal, run, action, use.declared)
                claimed = not must_wait and self._claim(run, action, use)
        retries.note_going_on(action, entry, use)
        if must_wait:
            raise Pause.until(action.pk)
        if not claimed:
            return self._outcome(action, entry, reviews, use)
        self.running[entry.id] = action, use
        key = retries.key_for(action, entry)
        return Permit(
            entry.id,
            action.real_args,
            action.run.reveal(reviewers_note(action, reviews)),
            entry,
            key,
        )

    def report(self, permit: Permit, ending: Ending) -> None:
        (action, use), entry = self.running.pop(permit.key), permit.entry
        assert entry
        fields: dict[str, Any] = {}
        if ending.owner is not None:
            entry.identity = replace(
                entry.identity, owner_after=digest(ending.owner, self.journal.key)
            )
            fields["identity"] = entry.identity.to_json()
        entry.is_settled = ending.paused_in is None
        if function := ending.paused_in:
            fields["paused"] = reruns.must_ask(action, function)
            outcome = Outcome("paused", reruns.source_of(function), fields)
        elif error := ending.error:
            self.journal.turn.found.setbacks = True
            self.failures.add(action.pk, use.site, error)
            retries.note_failure(action, entry, use)
            fields["replay"] = stored_results.pack_error(error, ending.side_changes)
            outcome = Outcome("failed", f"{type(error).__name__}: {error}", fields)
        else:
            value = ending.value
            shown = to_json(value.args[0] if isinstance(value, ParentCommand) else value)
            fields["replay"] = stored_results.pack_value(
                value, for_model=use.from_model, besides=ending.side_changes
            )
            outcome = Outcome("succeeded", shown, fields)
        turn = self.journal.turn
        with turn.mutex:
            execution.report(turn.run, action, outcome)
            if entry.is_settled:
                turn.open_work.discard(use.site)

    def _find_or_propose(
        self,
        run: LockedRun,
        use: ToolUse,
        stored: dict[str, Any],
        identity: Identity,
        entry: Entry | None,
    ) -> tuple[Action, Entry, list[Review]]:
        """The call's action and entry, and any reviews that the action already had."""
        if entry and (action := self.journal.as_loaded.take_approved(entry.id, run)):
            action.run = run
            return action, entry, self.journal.as_loaded.reviews_of[action.pk]
        if entry:
            (action,) = action_by_id(UUID(entry.id))
            action.run = run
            return action, entry, _reviews_of(action.pk)
        if asked := self._approved_through_graph(run, use, identity):
            entry = self.journal.get(asked.pk) or self.journal.entry_of(asked)
            entry.identity, entry.is_settled = Identity(**asked.identity), False
            return asked, self.journal.add(use.site, entry), _reviews_of(asked.pk)
        identity = replace(identity, earlier_key=retries.failed_key(use))
        new = Entry(identity.path[-1][1], identity, use.args, is_action=True)
        return *self._propose(run, use, new, stored), []

    def _propose(
        self,
        run: LockedRun,
        use: ToolUse,
        new: Entry,
        stored: dict[str, Any],
        *,
        is_deferred: bool = False,
    ) -> tuple[Action, Entry]:
        """Raising here rolls the proposal back."""
        visit, left_out = use.site.visit, LeftOut(self.journal, use.site, new)
        earlier, question = left_out.for_review(run), left_out.question()
        tool = self.journal.turn.tools.get(use.tool)
        proposal = Proposal(
            id=UUID(new.id),
            tool=use.tool,
            args=use.args,
            stored_args=stored,
            scope=use.site.scope,
            checkpoint=visit.checkpoint,
            schema=use.schema,
            declared=use.declared,
            is_catalogued=bool(tool and is_as_noted(tool, use.declared, use.schema)),
            follows_setbacks=self.journal.turn.found.setbacks,
            idempotent=use.idempotent,
            in_subgraph=visit.in_subgraph,
            identity=new.identity.to_json(),
            needs_review=_CHANGED if use.approval else "",
            earlier=earlier,
            unasked=run.reviews.get(pk=question.id).title if question else "",
        )
        action = admission.admit(
            run, proposal, self.journal.next_position(visit, new.identity.name)
        )
        waits = action.status == ActionStatus.PENDING
        if waits and use.unreadable:
            raise RuntimeError(
                f"{use.tool} did not run. Its object holds a {use.unreadable}, so after a review "
                "it could not be told from another. Make the object once, outside the node, and "
                "pass what varies as an argument."
            )
        if waits and earlier and is_deferred:
            _check_is_recognisable(run, left_out.repeated_calls(), use.tool)
        if waits and (earlier or question) and not is_deferred:
            # What looks left out may be a parallel call that has yet to come in.
            use.site.caller.take(new, use.site.execution)
            visit.deferred.append(partial(self._propose_deferred, use, new, stored))
            raise Pause.until(new.id)
        if not waits and use.site.follows_a_pause and not is_deferred:
            # The node caught an earlier pause, and may have built this call from what it caught.
            raise Pause()
        return action, self.journal.add(use.site, self.journal.entry_of(action))

    def _propose_deferred(self, use: ToolUse, new: Entry, stored: dict[str, Any]) -> None:
        with self.journal.locked_run() as run:
            action, _ = self._propose(run, use, new, stored, is_deferred=True)
            if action.status != ActionStatus.PENDING:
                wake(run)

    def _approved_through_graph(self, run: Run, use: ToolUse, wanted: Identity) -> Action | None:
        """The action that LangChain's middleware had approved, if this is the same call."""
        if use.approval is None:
            return None
        (action,) = action_by_id(use.approval.action)
        action.run, identity = run, Identity(**action.identity)
        args, proposed = run.reveal([action.args, action.proposed_args])
        is_as_shown = same(use.args, args) or same(use.args, proposed)
        if identity.validated:
            is_as_asked = identity.source == wanted.source
        else:  # it was shown without its defaults
            is_asked = digest(args, self.journal.key) == wanted.source
            is_as_asked = is_asked and same(use.args, use.args | args)
        if action.tool != use.tool or not (is_as_shown or is_as_asked):
            return None
        if not identity.executes:
            identity = replace(identity, executes=True)
            fields = {"identity": identity.to_json(), "idempotent": use.idempotent}
            execution.take_back(action, checkpoint=use.site.visit.checkpoint, **fields)
        return action

    def _claim(self, run: LockedRun, action: Action, use: ToolUse) -> bool:
        # A tool without `@guarded` cannot take an idempotency key, so a harmless one needs none.
        is_a_lookup = use.declared is None and action.assessment.is_harmless
        may_retry = action.status == ActionStatus.FAILED and (action.idempotent or is_a_lookup)
        if may_retry and self.failures.is_retried(action.pk, use):
            execution.retry(run, action, "The graph retried it after an error.")
        request = ReviewRequest(
            ReviewKind.APPROVAL, schema=use.schema, in_subgraph=use.site.visit.in_subgraph
        )
        return execution.claim(run, action, request)

    def _outcome(
        self, action: Action, entry: Entry, reviews: list[Review], use: ToolUse
    ) -> Finished:
        """What a call that will not run now gives the graph: a stored result, or an error."""
        entry.is_settled |= action.ended_at is not None
        self.journal.turn.found.setbacks |= action.status in SETBACKS
        if action.replay and action.status in (ActionStatus.SUCCEEDED, ActionStatus.FAILED):
            changed = stored_results.unpack_besides(bytes(action.replay), use.tool)
            if (owner := use.repeat(changed or ([], []))) is not None:
                now = digest(owner, self.journal.key)
                self.journal.replayed_owners[now].add(entry.identity.owner_after)
        if action.status == ActionStatus.SUCCEEDED and action.replay is not None:
            value = stored_results.unpack_value(bytes(action.replay), use.tool)
            return Finished(value, action.run.reveal(reviewers_note(action, reviews)))
        if action.status in (ActionStatus.SUCCEEDED, ActionStatus.ANSWERED):
            return Finished(action.run.reveal(action.result), stands_in=True)
        if action.status == ActionStatus.FAILED:
            retries.note_failure(action, entry, use)
            stored = stored_results.unpack_error(bytes(action.replay or b""), use.tool)
            raise self.failures.replayed(action.pk, use.site, stored)
        if action.status not in REFUSED:
            raise Pause.until(action.pk)
        raise ActionRejected(action.run.reveal(action.reason))


def has_edit_on_its_way(review: Review) -> bool:
    """It was decided while the node was running, which must see the edited state first."""
    return review.state_edit is not None and not review.state_edit_checked


def key_of(agent: str, tool: str, declared: Declaration | None) -> Callable[[Any], Any]:
    """Reads a call's `key` under the latest policy, so a new key reaches runs that wait."""
    return lambda args: active_policy().key_of(Call(tool, args, agent, declared=declared))


def _check_is_recognisable(run: Run, repeated: list[str], tool: str) -> None:
    """Stop a run whose call looks new at every replay, or it would be approved for ever."""
    unused = run.actions.filter(pk__in=repeated, status=ActionStatus.APPROVED, attempts=0)
    if unused.count() > 1:
        raise RuntimeError(
            f"{tool} has been approved twice and has not run, since its `self`, a SecretStr or an "
            "injected argument is different each time that its node runs. Keep what changes, such "
            "as a token or a counter, out of those."
        )


def _waits_for_edit(run: LockedRun, action: Action, reviews: list[Review], use: ToolUse) -> bool:
    """Whether a reviewer's edit is not ready.

    A state edit may not have reached the graph yet. Edited arguments that the tool refuses reopen
    the review.
    """
    if any(map(has_edit_on_its_way, reviews)):
        return True
    is_untried = action.status == ActionStatus.APPROVED and not action.attempts
    # A tool's own validators know more than its schema, and only a worker has them.
    is_changed = is_untried and action.was_edited
    if is_changed and (problem := use.problem_with(action.real_args)):
        review = action.reviews.get(status=ReviewStatus.APPROVED)
        review.checkpoint = action.checkpoint  # the graph may have asked a step earlier
        reopen(review_in(run, review), problem)
        return True
    return False


@compiled_once
def _reviews_of(action_id: UUID) -> QuerySet[Review]:
    verdict = ("kind", "status", "reason", "state_edit", "state_edit_checked")
    return Review.objects.filter(action=action_id).only(*verdict)
