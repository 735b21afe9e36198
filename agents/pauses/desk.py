"""Open a review for each pause that a graph raised, and collect the replies that are ready."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from langgraph.types import Interrupt, StateSnapshot

from agents.checkpoints.savers import Saver
from agents.gate.ledger import INTERRUPT_PREFIX
from agents.pauses.breakpoints import Breakpoint
from agents.pauses.formats import read_interrupt
from agents.pauses.formats.base import Item, Outcome
from agents.pauses.snapshots import checkpoint_of, pending_interrupts
from agents.plain_json import to_json
from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, Run, Tool
from approvals.models.actions import REFUSED
from approvals.models.compiled import compiled_once
from approvals.policy.payloads import tier_of_payload
from approvals.services.actions import execution
from approvals.services.actions.proposing import Proposal, propose_for_graph
from approvals.services.locks import leased_run
from approvals.services.policies import active_policy, secret_names
from approvals.services.reviews.lifecycle import ReviewRequest, open_review
from approvals.services.runs.leases import Turn
from approvals.values.masking import Secrets


class Desk:
    def __init__(self, turn: Turn, saver: Saver) -> None:
        self.lease, self.saver = turn.lease, saver
        self.delivered: set[str] = set()

    def ask_about(self, live: StateSnapshot, breakpoints: list[Breakpoint]) -> bool:
        """Open the reviews that are missing. Returns True while a breakpoint is unreleased."""
        interrupts = pending_interrupts(live, self.saver)
        nested_gates = [(i, s) for i, s in interrupts if is_ours(i) and s is not live]
        theirs = [(i, s) for i, s in interrupts if not is_ours(i)]
        if not (breakpoints or nested_gates or theirs):
            return False
        with leased_run(self.lease) as run:
            snapshots = [*(s for _, s in interrupts), *(stop.snapshot for stop in breakpoints)]
            inner_states = [snapshot.values for snapshot in snapshots if snapshot is not live]
            _keep_secrets(run, [*inner_states, *(interrupt.value for interrupt, _ in theirs)])
            for interrupt, snapshot in nested_gates:
                _show_subgraph_state(run, interrupt, snapshot)
            for interrupt, snapshot in theirs:
                for index, item in enumerate(read_interrupt(interrupt)[1]):
                    request = replace(item.request, payload=to_json(interrupt.value))
                    key = _key(interrupt, index)
                    _open_once(run, key, replace(item, request=request), live, snapshot)
            for stop in breakpoints:
                payload = {"before": stop.before, "after": stop.after}
                request = ReviewRequest(
                    kind=ReviewKind.BREAKPOINT, prompt=str(stop), payload=payload
                )
                _open_once(run, stop.key, Item(request), live, stop.snapshot)
            return any(r.is_open for stop in breakpoints for r in _review_at(run.pk, stop.key))

    def next_answer(self, live: StateSnapshot) -> dict[str, Any] | None:
        """One answer a call, and always under its interrupt's id."""
        for interrupt in live.interrupts:
            if is_ours(interrupt) or interrupt.id in self.delivered:
                continue
            format, items = read_interrupt(interrupt)
            keys = [_key(interrupt, index) for index in range(len(items))]
            with leased_run(self.lease) as run:
                outcomes = _outcomes(run, keys, items)
            if outcomes:
                self.delivered.add(interrupt.id)
                return {interrupt.id: format.reply(outcomes)}
        return None


def is_ours(interrupt: Interrupt[Any]) -> bool:
    return interrupt.id.startswith(INTERRUPT_PREFIX)


def _key(interrupt: Interrupt[Any], index: int) -> str:
    return f"{interrupt.id}:{index}"


def _keep_secrets(run: Run, shown: list[Any]) -> None:
    """A subgraph's state and a pause's payload are in no step, where secrets are looked for."""
    run.add_secrets(Secrets.found_in(to_json(shown), secret_names(run.agent)))


def _open_once(run: Run, key: str, item: Item, live: StateSnapshot, where: StateSnapshot) -> None:
    # A call that the policy denied has an action and no review.
    if _review_at(run.pk, key) or _action_at(run.pk, key):
        return
    checkpoint = checkpoint_of(live)
    request = replace(
        item.request,
        key=key,
        checkpoint=checkpoint,
        raised_by_graph=True,
        in_subgraph=where is not live,
        subgraph_state=None if where is live else to_json(where.values),
    )
    if item.tool is None:
        tier, reasons = tier_of_payload(active_policy(), request.payload)
        review = open_review(run, replace(request, tier=tier, reasons=reasons))
        if item.buttons and not review.buttons:  # the policy's buttons come first
            review.update(buttons=item.buttons)
        if review.in_subgraph and review.state_on_verdict:  # the subgraph would never see it
            review.update(state_on_verdict=None)
        return
    known = Tool.objects.filter(agent=run.agent, name=item.tool).first()
    schema = request.schema or (known.schema if known else None)
    declared = known.declaration if known else None
    proposal = Proposal(item.tool, item.args or {}, key, checkpoint, schema, declared)
    propose_for_graph(run, proposal, replace(request, schema=schema))


def _show_subgraph_state(run: Run, interrupt: Interrupt[Any], snapshot: StateSnapshot) -> None:
    waiting_for = interrupt.id.removeprefix(INTERRUPT_PREFIX)
    for review in run.reviews.filter(status=ReviewStatus.OPEN, subgraph_state=None):
        if waiting_for in (str(review.pk), str(review.action_id)):
            review.update(subgraph_state=to_json(snapshot.values))


def _outcomes(run: Run, keys: list[str], items: list[Item]) -> list[Outcome] | None:
    """None until every item is decided and free to go."""
    reviews = [review for key in keys for review in _review_at(run.pk, key)]
    if any(
        review.is_open or (review.state_edit and not review.state_edit_checked)
        for review in reviews
    ):
        return None
    if items[0].tool is None:
        answered = [review for review in reviews if review.status == ReviewStatus.ANSWERED]
        return [Outcome("answer", content=review.answer) for review in answered]
    actions = [run.actions.get(scope=key) for key in keys]
    return list(map(_outcome, actions)) if execution.release_together(actions) else None


def _outcome(action: Action) -> Outcome:
    if action.status in REFUSED:
        return Outcome("reject", action.tool, content=action.reason)
    if action.status == ActionStatus.ANSWERED:
        return Outcome("answer", action.tool, content=action.result)
    return Outcome("edit" if action.was_edited else "approve", action.tool, action.args)


@compiled_once
def _review_at(run_id: UUID, key: str) -> QuerySet[Review]:
    verdict = ("status", "answer", "state_edit", "state_edit_checked")
    return Review.objects.filter(run=run_id, key=key).only(*verdict).order_by()


@compiled_once
def _action_at(run_id: UUID, key: str) -> QuerySet[Action]:
    return Action.objects.filter(run=run_id, scope=key).only("pk").order_by()
