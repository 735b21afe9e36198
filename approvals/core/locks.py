"""Locks that last until the transaction ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NewType
from uuid import UUID

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import QuerySet, Subquery

from approvals.core.errors import NotFound
from approvals.models import Action, Review, Run, RunStatus
from approvals.models.compiled import compiled_once, prepared_statements

# Only this module makes these, so a function that takes one cannot be called without the lock.
LockedRun = NewType("LockedRun", Run)
LockedReview = NewType("LockedReview", Review)


@dataclass(frozen=True)
class Lease:
    """A worker's right to advance a run."""

    run_id: UUID
    number: int


class LeaseLost(Exception):
    """The run was cancelled, or another worker has taken it over."""


@contextmanager
def locked_run(run_id: UUID) -> Iterator[LockedRun]:
    """A transaction that begins by locking the run.

    A worker's connection may have died while a tool ran. The lock shows that before anything is
    written, so it is safe to connect again, and no query is spent on a health check.
    """
    try:
        opened, run = _begin(run_id)
    except (InterfaceError, OperationalError):
        if connection.in_atomic_block:
            raise
        connection.close()
        opened, run = _begin(run_id)
    with opened:
        yield run


def _begin(run_id: UUID) -> tuple[ExitStack, LockedRun]:
    with ExitStack() as stack:
        stack.enter_context(transaction.atomic())
        stack.enter_context(prepared_statements())
        run = lock_run(run_id)
        return stack.pop_all(), run


@contextmanager
def leased_run(lease: Lease) -> Iterator[LockedRun]:
    """As `locked_run`, for as long as the worker has not been replaced."""
    with locked_run(lease.run_id) as run:
        if run.lease != lease.number or run.status != RunStatus.RUNNING:
            raise LeaseLost(f"{run} is {run.status} under lease {run.lease}")
        yield run


def lock_run(run_id: UUID) -> LockedRun:
    for run in _locked_run_by_id(run_id):
        return LockedRun(run)
    raise Run.DoesNotExist(run_id)


def create_locked(run: Run) -> LockedRun:
    """Nobody else can see a new row until its transaction ends."""
    run.save(force_insert=True)
    return LockedRun(run)


def lock_review(review_id: UUID) -> LockedReview:
    if not (found := _locked_run_of_review(review_id)):
        raise NotFound("There is no such review.")
    (run,), (review,) = found, review_by_id(review_id)
    review.run = run
    if review.action_id:
        (action,) = action_by_id(review.action_id)
        review.action, action.run = action, run
    return LockedReview(review)


def run_of(review: LockedReview) -> LockedRun:
    return LockedRun(review.run)


def review_in(run: LockedRun, review: Review) -> LockedReview:
    """For a review that was read after its run was locked."""
    review.run = run
    if review.action:
        review.action.run = run
    return LockedReview(review)


def lock_name(name: str) -> None:
    """Lock something that has no row. On SQLite every transaction already runs alone."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


def _runs_for_update() -> QuerySet[Run]:
    # no_key: rows that merely refer to the run can still be written.
    return Run.objects.select_for_update(no_key=True).order_by().defer("input", "traceback")


@compiled_once
def _locked_run_by_id(pk: UUID) -> QuerySet[Run]:
    return _runs_for_update().filter(pk=pk)


@compiled_once
def _locked_run_of_review(pk: UUID) -> QuerySet[Run]:
    return _runs_for_update().filter(
        pk=Subquery(Review.objects.filter(pk=pk).order_by().values("run"))
    )


@compiled_once
def review_by_id(pk: UUID) -> QuerySet[Review]:
    return Review.objects.filter(pk=pk).order_by()


@compiled_once
def action_by_id(pk: UUID) -> QuerySet[Action]:
    return Action.objects.filter(pk=pk).order_by()
