"""Bring a reviewer's state edit into the graph, exactly once."""

import json
from dataclasses import dataclass
from typing import Any, cast
from uuid import UUID

from django.db.models import QuerySet
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot

from agents.internals.names import NO_TASK, holds_state
from agents.internals.routing import Router
from agents.loading.state_types import StateTypes
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.stops.breakpoints import BREAKPOINT_PREFIX, RELEASED, Breakpoint
from agents.runtime.stops.snapshots import checkpoint_of
from approvals import audit
from approvals.core.locks import review_in
from approvals.core.reviews.lifecycle import reopen
from approvals.core.runs.control import cancel_locked
from approvals.core.secrets import conceal
from approvals.models import Review, ReviewStatus


@dataclass(frozen=True)
class Update:
    values: dict[str, Any] | None = None  # to send with the next call of the graph
    rerouted: bool = False  # it is stored already, in a checkpoint with other next nodes
    refused: bool = False


def pending_update(hosted: HostedGraph, live: StateSnapshot, stops: list[Breakpoint]) -> Update:
    """A bad or second update would break the checkpoint for good, so each is tried first."""
    run_id, checkpoint = hosted.turn.run.pk, checkpoint_of(live)
    if not (edits := _decided_edits(run_id, checkpoint).select_related("run", "action")):
        return Update()
    stored = _has_update(hosted)
    released = [node for stop in stops if stop.snapshot is live for node in stop.before]
    values, routes, refused = None, None, False
    for review in (review for review in edits if not (review.state_edit_checked and stored)):
        try:
            if stored or values:
                raise ValueError("The state has already been edited at this step.")
            typed = _typed(hosted, live, review)
            if review.key == BREAKPOINT_PREFIX + checkpoint:
                with hosted.setup.stores.in_use():
                    routes = _router(hosted, released).routes_after(live, typed)
        except Exception as error:  # the graph's own validators and edges may raise anything
            _refuse(hosted, review, f"The graph cannot take the state edit. {error}")
            refused = True
        else:
            values = typed
            with hosted.turn.locked():
                review.update(state_edit_checked=True)
    if values and routes is not None:
        _router(hosted, released).store(values, routes)
        return Update(rerouted=True)
    return Update(values, refused=refused and not values)


def _refuse(hosted: HostedGraph, review: Review, problem: str) -> None:
    with hosted.turn.locked() as run:
        if review.status == ReviewStatus.REJECTED:  # asking again would only be rejected again
            problem = conceal(run, problem)
            cancel_locked(run, audit.SYSTEM, f"It was rejected: {review.reason} {problem}")
        else:
            reopen(review_in(run, review), problem)


def _router(hosted: HostedGraph, released: list[str]) -> Router:
    metadata = hosted.config["metadata"] | {RELEASED: json.dumps(released)}
    return Router(cast(Any, hosted.graph), hosted.config | {"metadata": metadata}, hosted.context)


def _decided_edits(run_id: UUID, checkpoint: str) -> QuerySet[Review]:
    edits = Review.objects.filter(run=run_id, checkpoint=checkpoint, state_edit__isnull=False)
    undecided = [ReviewStatus.OPEN, ReviewStatus.CANCELLED]
    return edits.exclude(status__in=undecided).order_by("closed_at")


def _typed(hosted: HostedGraph, live: StateSnapshot, review: Review) -> dict[str, Any]:
    if review.in_subgraph or not isinstance(hosted.graph, CompiledStateGraph):
        raise ValueError("Only the state of the outermost graph can be edited.")
    unmerged = hosted.recorder.last.unmerged_keys if hosted.recorder.last else ()
    if clash := review.state_edit.keys() & set(unmerged):
        raise ValueError(f"A parallel branch has just written {min(clash)}.")
    return StateTypes(hosted.graph).as_update(
        review.run.reveal(review.state_edit), cast(dict[str, Any], live.values)
    )


def _has_update(hosted: HostedGraph) -> bool:
    saved = hosted.saver.get_tuple(hosted.config)
    writes = (saved.pending_writes if saved else None) or ()
    return any(task == NO_TASK and holds_state(key) for task, key, _ in writes)
