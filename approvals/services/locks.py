"""Locks that last until the transaction ends."""

from dataclasses import dataclass
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from approvals.models import Action, Review, Run, RunStatus
from approvals.models.compiled import compiled_once
from approvals.services.errors import NotFound


@dataclass(frozen=True)
class Lease:
    """A worker's right to advance a run."""

    run_id: UUID
    number: int


class LeaseLost(Exception):
    """The run was cancelled, or another worker has taken it over."""


def lock_run(run_id: UUID) -> Run:
    for run in _locked_run(run_id):
        return run
    raise Run.DoesNotExist(run_id)


def lock_leased_run(lease: Lease) -> Run:
    run = lock_run(lease.run_id)
    if run.lease != lease.number or run.status != RunStatus.RUNNING:
        raise LeaseLost(f"{run} is {run.status} under lease {run.lease}")
    return run


def lock_review(review_id: UUID) -> Review:
    unlocked = _review_with_only_its_run(review_id)
    if not unlocked:
        raise NotFound("There is no such review.")
    run = lock_run(unlocked[0].run_id)
    (review,) = _review(review_id)
    review.run = run
    if review.action_id:
        (action,) = _action(review.action_id)
        review.action, action.run = action, run
    return review


def lock_name(name: str) -> None:
    """Lock something that has no row. On SQLite every transaction already runs alone."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


@compiled_once
def _locked_run(pk: UUID) -> QuerySet[Run]:
    # no_key: rows that merely refer to the run can still be written.
    runs = Run.objects.select_for_update(no_key=True).order_by()
    return runs.defer("input", "traceback").filter(pk=pk)


@compiled_once
def _review_with_only_its_run(pk: UUID) -> QuerySet[Review]:
    return Review.objects.only("run").filter(pk=pk).order_by()


@compiled_once
def _review(pk: UUID) -> QuerySet[Review]:
    return Review.objects.filter(pk=pk).order_by()


@compiled_once
def _action(pk: UUID) -> QuerySet[Action]:
    return Action.objects.filter(pk=pk).order_by()
