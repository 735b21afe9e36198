"""What is done for reviews once the graph has stopped, and its whole state can be read."""

from uuid import UUID

from django.db.models import QuerySet
from langgraph.types import Interrupt, StateSnapshot

from agents.checkpoints.savers import Saver
from agents.gate.visits import INTERRUPT_PREFIX, is_ours
from agents.pauses.breakpoints import Breakpoint
from agents.pauses.snapshots import checkpoint_of, pending_interrupts
from agents.plain_json import to_json
from approvals.models import Review, ReviewKind, ReviewStatus, Run
from approvals.models.compiled import compiled_once
from approvals.policy.payloads import tier_of_payload
from approvals.services.locks import Lease, leased_run
from approvals.services.policies import active_policy, secret_names
from approvals.services.reviews.lifecycle import ReviewRequest, open_review
from approvals.values.masking import Secrets
from approvals.values.pending import pending_in


def ask_about(lease: Lease, saver: Saver, live: StateSnapshot, stops: list[Breakpoint]) -> bool:
    """Open a review for each breakpoint. Returns True while one is unreleased."""
    nested = [(i, s) for i, s in pending_interrupts(live, saver) if is_ours(i) and s is not live]
    if not (stops or nested):
        return False
    with leased_run(lease) as run:
        snapshots = [*(snapshot for _, snapshot in nested), *(stop.snapshot for stop in stops)]
        # A subgraph's state is in no step, where secrets are looked for.
        inner = to_json([snapshot.values for snapshot in snapshots if snapshot is not live])
        run.add_secrets(Secrets.found_in(inner, secret_names(run.agent)))
        for interrupt, snapshot in nested:
            _show_subgraph_state(run, interrupt, snapshot)
        reviews = [_review_at(run.pk, stop.key) or [_open(run, stop, live)] for stop in stops]
        return any(review.is_open for (review,) in reviews)


def _open(run: Run, stop: Breakpoint, live: StateSnapshot) -> Review:
    state, in_subgraph = to_json(stop.snapshot.values), stop.snapshot is not live
    pending = pending_in(state)
    tier, reasons = tier_of_payload(active_policy(), next(iter((pending or {}).values()), None))
    request = ReviewRequest(
        kind=ReviewKind.BREAKPOINT,
        key=stop.key,
        checkpoint=checkpoint_of(live),
        prompt=str(stop),
        payload={"before": stop.before, "after": stop.after},
        pending=pending,
        tier=tier,
        reasons=reasons,
        raised_by_graph=True,
        in_subgraph=in_subgraph,
        subgraph_state=state if in_subgraph else None,
    )
    return open_review(run, request)


def _show_subgraph_state(run: Run, interrupt: Interrupt[object], snapshot: StateSnapshot) -> None:
    waiting_for = interrupt.id.removeprefix(INTERRUPT_PREFIX)
    for review in run.reviews.filter(status=ReviewStatus.OPEN, subgraph_state=None):
        if waiting_for in (str(review.pk), str(review.action_id)):
            review.update(subgraph_state=to_json(snapshot.values))


@compiled_once
def _review_at(run_id: UUID, key: str) -> QuerySet[Review]:
    return Review.objects.filter(run=run_id, key=key).only("status").order_by()
