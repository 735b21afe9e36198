"""Find static breakpoints from storage alone, and open their reviews.

A breakpoint has no id, and `invoke(None)` passes it. So a checkpoint that matches the graph's
breakpoint lists counts as waiting until a review releases it.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt, StateSnapshot

from agents.internals.graphs import Graph
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.stops.snapshots import checkpoint_of, pending_interrupts, stored_snapshot
from agents.sdk.plain_json import to_json
from agents.sdk.visits import INTERRUPT_PREFIX, is_ours
from agents.storage.observer import BREAKPOINT, BREAKPOINT_UNDER, listed
from agents.storage.savers import Saver
from approvals.core.policies import active_policy
from approvals.core.reviews.lifecycle import ReviewRequest, open_review
from approvals.core.runs.leases import Turn
from approvals.core.secrets import conceal
from approvals.models import Opinion, Review, ReviewKind, ReviewStatus, Run
from approvals.policy.payloads import tier_of_payload
from approvals.sql.compiled import compiled_once
from approvals.values.pending import pending_in

BREAKPOINT_PREFIX = "breakpoint:"
# In the metadata of a checkpoint that an edit made: the nodes that its review has let run.
RELEASED = "hitl_released"


@dataclass(frozen=True)
class Breakpoint:
    before: list[str]
    after: list[str]
    snapshot: StateSnapshot

    @property
    def key(self) -> str:
        return BREAKPOINT_PREFIX + checkpoint_of(self.snapshot)


def find_breakpoints(hosted: HostedGraph, live: StateSnapshot) -> list[Breakpoint]:
    return [*_in_root(hosted.graph, live), *_in_subgraphs(hosted, live)]


def _in_root(graph: Graph, live: StateSnapshot) -> Iterator[Breakpoint]:
    released = json.loads(cast(dict[str, Any], live.metadata or {}).get(RELEASED, "[]"))
    coming = [task.name for task in live.tasks if task.name not in released]
    before, after = listed(coming, graph.interrupt_before_nodes), []
    if graph.interrupt_after_nodes and live.metadata and live.metadata["source"] == "loop":
        previous = graph.get_state(cast(RunnableConfig, live.parent_config))
        after = listed([task.name for task in previous.tasks], graph.interrupt_after_nodes)
    if before or after:
        yield Breakpoint(before, after, live)


def _in_subgraphs(hosted: HostedGraph, live: StateSnapshot) -> Iterator[Breakpoint]:
    """The saver marked these as it stored them. Those already passed have closed reviews."""
    if not (live.tasks and hosted.saver.namespaces() - {""}):
        return
    under_this_step = {BREAKPOINT_UNDER: checkpoint_of(live)}
    for saved in list(hosted.saver.list(hosted.config, filter=under_this_step)):
        before, after = json.loads(cast(dict[str, Any], saved.metadata)[BREAKPOINT])
        yield Breakpoint(before, after, stored_snapshot(saved))


def ask_about(turn: Turn, saver: Saver, live: StateSnapshot, stops: list[Breakpoint]) -> bool:
    """Open a review for each breakpoint. Returns True while one is unreleased."""
    nested = [(i, s) for i, s in pending_interrupts(live, saver) if is_ours(i) and s is not live]
    if not (stops or nested):
        return False
    with turn.locked() as run:
        if nested:
            _show_subgraph_states(turn, run, nested)
        reviews = [
            _review_at(run.pk, stop.key)
            or [open_review(run, _request_at(stop, live).concealed(run, turn.secret_names))]
            for stop in stops
        ]
        return any(review.is_open for (review,) in reviews)


def request_at_breakpoint(state: Any, before: list[str], after: list[str]) -> ReviewRequest:
    pending, sides = pending_in(state), (("after", after), ("before", before))
    tier, reasons = tier_of_payload(active_policy(), next(iter((pending or {}).values()), None))
    where = " and ".join(f"{side} {', '.join(nodes)}" for side, nodes in sides if nodes)
    return ReviewRequest(
        kind=ReviewKind.BREAKPOINT,
        prompt=f"Paused {where}",
        payload={"before": before, "after": after},
        pending=pending,
        tier=tier,
        reasons=reasons,
        raised_by_graph=True,
    )


def _request_at(stop: Breakpoint, live: StateSnapshot) -> ReviewRequest:
    state, in_subgraph = to_json(stop.snapshot.values), stop.snapshot is not live
    return replace(
        request_at_breakpoint(state, stop.before, stop.after),
        key=stop.key,
        checkpoint=checkpoint_of(live),
        in_subgraph=in_subgraph,
        subgraph_state=state if in_subgraph else None,
    )


def _show_subgraph_states(
    turn: Turn, run: Run, pauses: list[tuple[Interrupt[Any], StateSnapshot]]
) -> None:
    by_id = {pause.id.removeprefix(INTERRUPT_PREFIX): snapshot for pause, snapshot in pauses}

    @cache
    def state_of(id: str) -> Any:
        return conceal(run, to_json(by_id[id].values), turn.secret_names)

    for review in run.reviews.filter(status=ReviewStatus.OPEN, subgraph_state=None).only("action"):
        if id := next((id for id in map(str, (review.pk, review.action_id)) if id in by_id), None):
            review.update(subgraph_state=state_of(id))
    unasked = Opinion.objects.filter(action__run=run, ends_by__isnull=False, subgraph_state=None)
    for id in by_id.keys() & map(str, unasked.values_list("pk", flat=True)):
        unasked.filter(pk=UUID(id)).update(subgraph_state=state_of(id), due_at=timezone.now())


@compiled_once
def _review_at(run_id: UUID, key: str) -> QuerySet[Review]:
    return Review.objects.filter(run=run_id, key=key).only("status").order_by()
