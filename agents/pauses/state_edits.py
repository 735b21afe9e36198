"""Bring a reviewer's state edit into the graph, exactly once."""

from dataclasses import dataclass
from typing import Any, cast
from uuid import UUID

from django.db.models import QuerySet
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot

from agents.loading.state_types import WHOLE_STATE, StateTypes
from agents.pauses.snapshots import checkpoint_of
from agents.runner.hosted_graph import HostedGraph
from approvals.models import Review, ReviewStatus
from approvals.models.compiled import compiled_once
from approvals.services.locks import leased_run
from approvals.services.reviews.reopening import reopen
from approvals.values.text import one_line

# LangGraph files a Command's update under this task, on the checkpoint that it resumes.
_NO_TASK = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class Update:
    values: dict[str, Any] | None = None
    refused: bool = False


def pending_update(hosted: HostedGraph, live: StateSnapshot) -> Update:
    """A bad or second update would break the checkpoint for good, so each is tried first."""
    run_id, checkpoint = hosted.turn.run.pk, checkpoint_of(live)
    if not _any_decided_edit(run_id, checkpoint):
        return Update()
    stored = _has_update(hosted)
    values, refused = None, False
    with leased_run(hosted.turn.lease):
        for review in _decided_edits(run_id, checkpoint).select_related("run", "action"):
            if review.state_edit_checked and stored:
                continue
            try:
                if stored or values:
                    raise ValueError("The state has already been edited at this step.")
                values = _typed(hosted, live, review)
                review.update(state_edit_checked=True)
            except Exception as error:  # the graph's own validators may raise anything
                reopen(review, f"The graph cannot take the state edit. {one_line(str(error), 400)}")
                refused = True
    return Update(values, refused and not values)


def _decided_edits(run_id: UUID, checkpoint: str) -> QuerySet[Review]:
    edits = Review.objects.filter(run=run_id, checkpoint=checkpoint, state_edit__isnull=False)
    undecided = [ReviewStatus.OPEN, ReviewStatus.CANCELLED]
    return edits.exclude(status__in=undecided).order_by("closed_at")


@compiled_once
def _any_decided_edit(run_id: UUID, checkpoint: str) -> QuerySet[Review]:
    return _decided_edits(run_id, checkpoint).only("pk")[:1]


def _typed(hosted: HostedGraph, live: StateSnapshot, review: Review) -> dict[str, Any]:
    if review.in_subgraph or not isinstance(hosted.graph, CompiledStateGraph):
        raise ValueError("Only the state of the outermost graph can be edited.")
    unmerged = hosted.recorder.last.unmerged_keys if hosted.recorder.last else ()
    if clash := review.state_edit.keys() & set(unmerged):
        raise ValueError(f"A parallel branch has just written {min(clash)}.")
    return StateTypes(hosted.graph).as_update(review.state_edit, cast(dict[str, Any], live.values))


def _has_update(hosted: HostedGraph) -> bool:
    saved = hosted.saver.get_tuple(hosted.config)
    writes = (saved.pending_writes if saved else None) or ()
    keys = [key for task, key, _ in writes if task == _NO_TASK]
    return any(key == WHOLE_STATE or not key.startswith("__") for key in keys)
