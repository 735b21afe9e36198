"""The graph's state over time, as workers stored it."""

from collections import deque
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, Subquery

from approvals.models import Review, Run, Step
from approvals.sql.compiled import compiled_once
from approvals.values.changes import Patch, apply_patch


def states_of(run: Run) -> Iterator[tuple[Step, Any]]:
    """Each step with the state after it."""
    prefetched = "steps" in getattr(run, "_prefetched_objects_cache", ())
    steps = run.steps.all() if prefetched else _steps_of(run.pk)
    state = state_before(run) if steps else {}
    for step in steps:
        state = apply_patch(state, step.patch)
        yield step, state


def state_before(run: Run) -> Any:
    """What its first step differs from. A follow-up does not store its conversation again."""
    state: Any = {}
    for patch, number, continues in _earlier_steps(run.thread, run.pk) if run.continues else ():
        state = apply_patch(state if number or continues else {}, patch)
    return state


def states_of_thread(thread: UUID) -> Iterator[tuple[Step, Any]]:
    """As `states_of`, for all its runs in order."""
    state: Any = {}
    for step in _steps_in(thread):
        state = apply_patch(state if step.number or step.run.continues else {}, step.patch)
        yield step, state


def latest_state(thread: UUID) -> Any:
    """None if it has no step yet."""
    return next((state for _, state in deque(states_of_thread(thread), maxlen=1)), None)


@compiled_once
def _steps_in(thread: UUID) -> QuerySet[Step]:
    steps = Step.objects.filter(run__thread=thread).order_by("run__created_at", "number")
    own = (field.name for field in Step._meta.fields)
    return steps.select_related("run").only(*own, "run__continues", "run__created_at")


@compiled_once
def _steps_of(run_id: UUID) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id)


@compiled_once
def _earlier_steps(thread: UUID, run_id: UUID) -> QuerySet[Step, tuple[Patch, int, bool]]:
    began = Subquery(Run.objects.filter(pk=run_id).order_by().values("created_at"))
    steps = Step.objects.filter(run__thread=thread, run__created_at__lt=began)
    in_order = steps.order_by("run__created_at", "number")
    return in_order.values_list("patch", "number", "run__continues")


def latest_step_number(run: Run) -> int | None:
    return next((number for (number,) in _latest_number(run.pk)), None)


@compiled_once
def _latest_number(run_id: UUID) -> QuerySet[Step, tuple[int]]:
    return Step.objects.filter(run=run_id).order_by("-number").values_list("number")[:1]


def state_at(run: Run, number: int | None = None) -> Any:
    """The state after the given step, or the latest one."""
    found: Any = {}
    for step, state in states_of(run):
        if number is not None and step.number > number:
            break
        found = state
    return found


def state_under_review(review: Review) -> Any:
    if review.subgraph_state is not None:
        return review.subgraph_state
    return state_at(review.run, review.step)


def change_under_review(review: Review) -> tuple[Any, Any]:
    """The state before the last step that changed anything, and the state now."""
    before: Any = {}
    after: Any = {}
    for step, state in states_of(review.run):
        if step.patch and (review.step is None or step.number <= review.step):
            before, after = after, state
    return (before, after) if review.subgraph_state is None else (after, review.subgraph_state)
