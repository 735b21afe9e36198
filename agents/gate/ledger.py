"""The gate's host in a real run: every verdict comes from the database, never from the graph."""

from typing import Any, NoReturn
from uuid import UUID

from django.db.models import QuerySet
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from agents.checkpoints.watch import CANNOT_PAUSE, Watch
from agents.gate import replay
from agents.gate.failures import Failures
from agents.gate.host import ActionRejected, Consultation, Finished, Permit, Place, ToolUse
from agents.gate.positions import Positions
from agents.plain_json import to_json
from agents.runner.log_context import keep_out_of_logs
from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, Run
from approvals.models.actions import REFUSED
from approvals.models.compiled import compiled_once
from approvals.services.actions import execution
from approvals.services.actions.proposing import Proposal, propose
from approvals.services.actions.twins import has_twin
from approvals.services.locks import LeaseLost, leased_run
from approvals.services.reviews.lifecycle import ReviewRequest, open_review
from approvals.services.reviews.reopening import reopen
from approvals.services.runs.leases import Turn
from approvals.values.changes import changes
from approvals.values.text import one_line

INTERRUPT_PREFIX = "hitl:"
MAY_BE_A_REPEAT = "Its step ran again and went another way, so this may repeat an earlier call"


class Ledger:
    """Lives for one call of the graph. Its methods run on the host thread, one at a time."""

    def __init__(self, turn: Turn, watch: Watch) -> None:
        self.lease, self.watch = turn.lease, watch
        self.positions = Positions()
        self.running: dict[str, tuple[Action, Place]] = {}
        self.failures = Failures()
        # By task, for telling whether a failure followed straight from an answer.
        self.last_answers: dict[str, UUID] = {}
        self.acting_tasks: set[str] = set()

    def admit(self, use: ToolUse) -> Permit | Finished:
        self._check_can_pause(use.place, use.tool)
        if not use.from_model:  # a model's calls are side by side, and none follows another
            self.failures.note_going_on(use.place)
        try:
            with leased_run(self.lease) as run:
                action, reviews = self._find_or_propose(run, use)
                must_wait = _waits_for_edit(action, reviews, use)
                claimed = not must_wait and self._claim(run, action, use)
        except LeaseLost:
            _pause("stopped")
        keep_out_of_logs(action.run_id, action.secrets)
        self.last_answers.pop(use.place.task, None)  # an action now rests on that answer
        if must_wait:
            _pause(action.pk)
        if not claimed:
            if action.ended_at:  # one that is only held still needs its answers
                use.skip_interrupts(action.interrupts)
            return self._outcome(action, reviews, use.place)
        self.acting_tasks.add(use.place.task)
        self.running[str(action.pk)] = action, use.place
        return Permit(str(action.pk), action.args, _note(action, reviews), action.attempts)

    def _find_or_propose(self, run: Run, use: ToolUse) -> tuple[Action, list[Review]]:
        """The call's action, and the reviews that it had before now."""
        earlier = {action.position: action for action in _actions_at(run.pk, use.place.scope)}
        position = self.positions.take(
            use.place,
            use.args,
            {at: action.proposed_args for at, action in earlier.items()},
            settled=[at for at, action in earlier.items() if action.ended_at],
            repeatable=use.from_model,
        )
        if action := earlier.get(position):
            action.run = run
            return action, _reviews_of(action.pk)
        has_left_out = self.positions.has_left_out(use.place, earlier)
        may_be_a_repeat = has_left_out or _has_twin_that_ran(run, use)
        return propose(run, _proposal(use, may_be_a_repeat), position), []

    def _claim(self, run: Run, action: Action, use: ToolUse) -> bool:
        has_failed = action.status == ActionStatus.FAILED
        if action.idempotent and has_failed and self.failures.is_retried(action.pk, use):
            execution.retry_or_ask(run, action, "The graph retried it after an error.")
        return execution.claim(run, action)

    def _outcome(self, action: Action, reviews: list[Review], place: Place) -> Finished:
        if action.status == ActionStatus.SUCCEEDED and action.replay is not None:
            return Finished(replay.unpack_value(bytes(action.replay)), _note(action, reviews))
        if action.status in (ActionStatus.SUCCEEDED, ActionStatus.ANSWERED):
            return Finished(action.result, stands_in=True)
        if action.status == ActionStatus.FAILED:
            stored = replay.unpack_error(bytes(action.replay or b""))
            raise self.failures.replayed(action.pk, place, stored)
        if action.status not in REFUSED:
            _pause(action.pk)
        raise ActionRejected(action.reason)

    def succeeded(self, permit: Permit, value: Any) -> None:
        action, _ = self.running.pop(permit.key)
        execution.record_success(action, to_json(value), replay.pack_value(value))

    def failed(self, permit: Permit, error: Exception) -> None:
        action, place = self.running.pop(permit.key)
        self.failures.add(action.pk, place, error)
        execution.record_failure(
            action, f"{type(error).__name__}: {error}", replay.pack_error(error)
        )

    def paused(self, permit: Permit, interrupts: int) -> None:
        action, _ = self.running.pop(permit.key)
        execution.record_pause(action, interrupts)

    def consult(self, consultation: Consultation) -> Any:
        self._check_can_pause(consultation.place, "A question for a person")
        self.failures.note_going_on(consultation.place)
        try:
            with leased_run(self.lease) as run:
                review = self._find_review(run, consultation)
        except LeaseLost:
            _pause("stopped")
        if review.is_open or _has_edit_on_its_way(review):
            _pause(review.pk)
        self.last_answers.pop(consultation.place.task, None)
        if review.kind == ReviewKind.QUESTION:
            self.last_answers[consultation.place.task] = review.pk
        if review.status == ReviewStatus.APPROVED:
            return review.args["text"]
        if review.status == ReviewStatus.ANSWERED:
            return review.answer
        raise ActionRejected(review.reason)

    def _find_review(self, run: Run, asked: Consultation) -> Review:
        prefix = f"{asked.kind}:{asked.place.scope}:"
        reviews = run.reviews.filter(key__startswith=prefix)
        earlier = {int(review.key.removeprefix(prefix)): review for review in reviews}
        closed = [at for at, review in earlier.items() if not review.is_open]
        texts = {at: review.payload for at, review in earlier.items()}
        position = self.positions.take(
            asked.place, asked.text, texts, settled=closed, repeatable=False
        )
        request = ReviewRequest(
            kind=asked.kind,
            key=f"{prefix}{position}",
            checkpoint=asked.place.checkpoint,
            prompt="" if asked.kind == "output" else asked.text,
            payload=asked.text,
            choices=asked.choices,
            schema=asked.schema,
            in_subgraph=asked.place.in_subgraph,
        )
        return earlier.get(position) or open_review(run, request)

    def _check_can_pause(self, place: Place, name: str) -> None:
        if not place.checkpoint or not self.watch.stores_all(place.checkpoints):
            raise RuntimeError(f"{name} did not run. {CANNOT_PAUSE}")


def _pause(waiting_for: UUID | str) -> NoReturn:
    # Not interrupt(), which can return the answer that was meant for a sibling.
    raise GraphInterrupt(
        [Interrupt({"waiting_for": str(waiting_for)}, f"{INTERRUPT_PREFIX}{waiting_for}")]
    )


def _has_twin_that_ran(run: Run, use: ToolUse) -> bool:
    if not use.place.in_subgraph:
        return False
    tried = Action.objects.filter(run=run, attempts__gt=0).exclude(scope=use.place.scope)
    if not use.place.escaped:
        tried = tried.filter(follows_an_error=True)
    return has_twin(tried, use.place.checkpoint, use.tool, use.args)


def _proposal(use: ToolUse, may_be_a_repeat: bool) -> Proposal:
    return Proposal(
        tool=use.tool,
        args=use.args,
        scope=use.place.scope,
        checkpoint=use.place.checkpoint,
        schema=use.schema,
        declared=use.declared,
        idempotent=use.idempotent,
        in_subgraph=use.place.in_subgraph,
        follows_an_error=bool(use.place.escaped),
        needs_review=MAY_BE_A_REPEAT if may_be_a_repeat else "",
    )


def _waits_for_edit(action: Action, reviews: list[Review], use: ToolUse) -> bool:
    """For a state edit to reach the graph, or for a person to mend arguments that do not fit."""
    if any(map(_has_edit_on_its_way, reviews)):
        return True
    is_untried = action.status == ActionStatus.APPROVED and not action.attempts
    # A tool's own validators know more than its schema, and only a worker has them.
    if is_untried and action.was_edited and (problem := use.problem_with(action.args)):
        reopen(action.reviews.get(status=ReviewStatus.APPROVED), problem)
        return True
    return False


def _has_edit_on_its_way(review: Review) -> bool:
    """It was decided while the node was running, which must see the edited state first."""
    return review.state_edit is not None and not review.state_edit_checked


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
    approval = next((r for r in reviews if r.status == ReviewStatus.APPROVED), None)
    if approval and approval.reason:
        notes.append(f"The reviewer adds: {approval.reason}")
    return " ".join(notes)


@compiled_once
def _actions_at(run_id: UUID, scope: str) -> QuerySet[Action]:
    return Action.objects.filter(run=run_id, scope=scope)


@compiled_once
def _reviews_of(action_id: UUID) -> QuerySet[Review]:
    verdict = ("status", "reason", "state_edit", "state_edit_checked")
    return Review.objects.filter(action=action_id).only(*verdict)
