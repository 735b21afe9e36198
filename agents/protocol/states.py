"""A thread's state and history, read from its steps, in which secrets are already masked."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from uuid import UUID

from agents.internals.names import RUN_KEY
from agents.protocol.bodies import HistoryQuery, StateQuery, Values, selected
from agents.protocol.interrupts import interrupts_of, task_id
from agents.protocol.routing import Call, Routes
from agents.protocol.threads import find_thread
from approvals.core.errors import Conflict, NotFound
from approvals.core.runs.control import latest_run
from approvals.core.runs.steps import states_of_thread
from approvals.models import Action, Review, ReviewKind, Run, RunStatus, Step, User

if TYPE_CHECKING:
    from agents.storage.superseded import Kept

_START = "__start__"

routes = Routes()


@routes("GET", "/threads/{thread}/state")
@routes("GET", "/threads/{thread}/state/{checkpoint}")
@routes("POST", "/threads/{thread}/state/checkpoint")
def state(call: Call, thread: str, checkpoint: str | None = None) -> Values:
    found, wanted = find_thread(call, thread), call.read(StateQuery)
    checkpoint = checkpoint or wanted.checkpoint.checkpoint_id
    for each in _history(found.pk, call.user):
        if checkpoint in (None, each["checkpoint_id"]):
            return selected(each, wanted.select)
    if checkpoint:
        raise NotFound("That checkpoint is not kept. The thread's history lists those that are.")
    return selected(_snapshot(found.pk, None, None, {}), wanted.select)


@routes("GET", "/threads/{thread}/history")
@routes("POST", "/threads/{thread}/history")
def history(call: Call, thread: str) -> list[Values]:
    found, wanted = find_thread(call, thread), call.read(HistoryQuery)
    before, only = wanted.before.checkpoint_id, wanted.checkpoint.checkpoint_id
    matching = [
        each
        for each in _history(found.pk, call.user)
        if (not before or each["checkpoint_id"] < before)
        and only in (None, each["checkpoint_id"])
        and wanted.metadata.items() <= each["metadata"].items()
    ]
    return [selected(each, wanted.select) for each in matching[wanted.offset :][: wanted.limit]]


def head_of(thread: UUID) -> str:
    steps = Step.objects.filter(run__thread=thread).order_by("-run__created_at", "-number")
    return steps.values_list("checkpoint", flat=True).first() or ""


def check_fork(thread: UUID, checkpoint: str) -> None:
    """Going back must neither repeat what was reviewed, nor take a way past it."""
    from agents.storage.history import kept_checkpoints, why_not_back_to  # it imports LangGraph

    kept = kept_checkpoints(str(thread))
    if problem := why_not_back_to(kept, checkpoint):
        raise Conflict(problem)
    for action in Action.objects.filter(run__thread=thread, checkpoint__gte=checkpoint):
        if not action.assessment.is_harmless:
            raise Conflict(f"A fork from there could skip or repeat the action {action.tool}.")
    # What a graph does on the strength of an answer is its own affair, and may come steps later.
    (own,) = (each.metadata[RUN_KEY] for each in kept[""] if each.id == checkpoint)
    began = Run.objects.filter(thread=thread, pk=own).values("created_at")
    reviews = Review.objects.filter(run__thread=thread).exclude(kind=ReviewKind.SPOT_CHECK)
    is_mid_run = not Step.objects.filter(run=own, checkpoint=checkpoint, next_nodes=[]).exists()
    by_graph = reviews.filter(run__created_at__gte=began).exclude(
        raised_by_graph=False, action__isnull=False
    )
    if reviews.filter(checkpoint__gte=checkpoint).exists() or (is_mid_run and by_graph.exists()):
        raise Conflict("A fork from there could skip a review, or use a decision twice.")


def _history(thread: UUID, user: User) -> Iterator[Values]:
    """The latest first."""
    from agents.storage.history import kept_checkpoints  # it imports LangGraph

    if not (run := latest_run(thread)):
        return
    steps = [*states_of_thread(thread)]
    kept = {each.id: each for each in kept_checkpoints(str(thread))[""]}
    # A later step at the same checkpoint also has the writes of branches that finished.
    by_checkpoint = {step.checkpoint: (step, values) for step, values in reversed(steps)}
    for step, values in steps[-1:]:
        head = _snapshot(thread, step, kept.get(step.checkpoint), values)
        yield head | _what_comes_next(run, user, head["next"])
    for id, each in kept.items():
        if not steps or id >= steps[-1][0].checkpoint:
            continue
        if id in by_checkpoint:
            yield _snapshot(thread, by_checkpoint[id][0], each, by_checkpoint[id][1])
        elif each.metadata.get("source") == "input":  # it has no step, and its parent's state
            _, values = by_checkpoint.get(each.parent or "", (None, {}))
            yield _snapshot(thread, None, each, values)


def _snapshot(thread: UUID, step: Step | None, kept: "Kept | None", values: Any) -> Values:
    def place(id: str | None) -> Values:
        return {"thread_id": thread, "checkpoint_ns": "", "checkpoint_id": id}

    id = step.checkpoint if step else kept.id if kept else None
    paths = step.next_nodes if step else [_START] if kept else []
    nodes = list(dict.fromkeys(path.partition("|")[0] for path in paths))
    parent, stored = (kept.parent, kept.metadata) if kept else (None, {})
    metadata = {key: stored[key] for key in ("source", "step") if key in stored}
    return {
        "values": values,
        "next": nodes,
        "tasks": [_task(thread, node) for node in nodes],
        "interrupts": [],
        "metadata": metadata | {"run_id": str(step.run_id) if step else stored.get(RUN_KEY)},
        "created_at": step and step.created_at,
        "checkpoint": place(id),
        "checkpoint_id": id,
        "parent_checkpoint": parent and place(parent),
        "parent_checkpoint_id": parent,
    }


def _what_comes_next(run: Run, user: User, nodes: list[str]) -> Values:
    if run.status in (RunStatus.CANCELLED, RunStatus.COMPLETED):
        return {"next": [], "tasks": []}
    waiting = interrupts_of(run, user) if run.status == RunStatus.WAITING else []
    # JavaScript's SDK looks only at the last task.
    asking = list(dict.fromkeys(each.node for each in waiting))[::-1]
    tasks = [
        _task(run.thread, node)
        | {"interrupts": [each.shown for each in waiting if each.node == node]}
        | {"error": run.error or None}
        for node in [*(node for node in nodes if node not in asking), *asking]
    ]
    return {"tasks": tasks, "interrupts": [each.shown for each in waiting]}


def _task(thread: UUID, node: str) -> Values:
    unknown = dict.fromkeys(("error", "checkpoint", "state", "result"))
    return {"id": task_id(thread, node), "name": node, "interrupts": [], **unknown}
