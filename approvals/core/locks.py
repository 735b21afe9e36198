"""Locks that last until the transaction ends, and one that outlasts many."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NewType
from uuid import UUID

from django.conf import settings
from django.db import ProgrammingError, connection
from django.db.models import Exists, QuerySet, Subquery
from filelock import FileLock, Timeout

from approvals.core.errors import NotFound
from approvals.models import Action, Quorum, Review, Run, RunStatus
from approvals.sql import writes
from approvals.sql.compiled import compiled_once
from approvals.sql.writes import Write

# Only this module makes these, so a function that takes one cannot be called without the lock.
LockedRun = NewType("LockedRun", Run)
LockedReview = NewType("LockedReview", Review)

# A function that migration 0012 adds, and the code of the error that it raises.
_CHECK_LEASE, _RAISED = "SELECT hitl_check_lease(%s, %s)", "P0001"


@dataclass(frozen=True)
class Lease:
    """A worker's right to advance a run."""

    run_id: UUID
    number: int


class LeaseLost(Exception):
    """The run was cancelled, or another worker has taken it over."""


@contextmanager
def locked_run(run_id: UUID) -> Iterator[LockedRun]:
    """A transaction that begins by locking the run."""
    with writes.batched():
        yield lock_run(run_id)


@contextmanager
def leased_run(lease: Lease) -> Iterator[LockedRun]:
    """As `locked_run`, for as long as the worker has not been replaced."""
    with locked_run(lease.run_id) as run:
        if not (run.is_held_under(lease.number) and run.status == RunStatus.RUNNING):
            raise LeaseLost(f"{run} is {run.status} under lease {run.lease}")
        yield run


@contextmanager
def leased_writes(
    lease: Lease, note_secret_count: Callable[[int], None] = lambda _: None
) -> Iterator[None]:
    """As `leased_run`, for `writes` that need to read nothing. In PostgreSQL, one statement."""
    if connection.vendor != "postgresql":
        with leased_run(lease) as run:
            note_secret_count(run.secret_count)
            yield
        return
    check = Write("", _CHECK_LEASE, astuple(lease), lambda found: note_secret_count(found[0]))
    try:
        with writes.sent_with(check):
            yield
    except ProgrammingError as error:
        if getattr(error.__cause__, "sqlstate", "") != _RAISED:
            raise
        raise LeaseLost(f"lease {lease.number} has ended") from None


def lock_for_turn(run_id: UUID) -> LockedRun | None:
    """With all that a worker reads of it."""
    return next(map(LockedRun, _locked_run_in_full(run_id)), None)


def lock_run(run_id: UUID) -> LockedRun:
    for run in _locked_run_by_id(run_id):
        return LockedRun(run)
    raise Run.DoesNotExist(run_id)


def create_locked(run: Run) -> LockedRun:
    """Nobody else can see a new row until its transaction ends."""
    writes.insert(run)
    return LockedRun(run)


def lock_review(review_id: UUID) -> LockedReview:
    if not (found := _locked_run_of_review(review_id)):
        raise NotFound("There is no such review.")
    (run,), (review,) = found, _review_with_action(review_id)
    return review_in(LockedRun(run), review)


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
        writes.forget_answers()  # the wait may have been long


def lock_thread(id: UUID) -> None:
    """Before any of its runs. A new conversation has no row to lock."""
    lock_name(f"thread:{id}")


@contextmanager
def only_process(name: str, *, wait: bool) -> Iterator[bool]:
    """Yields whether this process has the lock, which ends with it."""
    with ExitStack() as stack:
        if connection.vendor == "postgresql":
            # A session's lock would not survive a pooler, so a second connection's transaction.
            holder = stack.enter_context(closing(connection.copy()))
            holder.set_autocommit(False)
            take = partial(_try_lock, stack.enter_context(holder.cursor()), name)
        else:
            take = partial(_try_file, stack, settings.HITL_DATA_DIR / "locks" / f"{name}.lock")
        # Polled, because CREATE INDEX CONCURRENTLY would wait for a blocked rival for ever.
        while not (is_taken := take()) and wait:
            time.sleep(0.1)
        yield is_taken


def _try_lock(cursor: Any, name: str) -> bool:
    cursor.execute("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])
    return bool(cursor.fetchone()[0])


def _try_file(stack: ExitStack, file: Path) -> bool:
    with suppress(Timeout):
        return bool(stack.enter_context(FileLock(file, blocking=False)))
    return False


def _runs_for_update() -> QuerySet[Run]:
    # no_key: rows that merely refer to the run can still be written.
    return Run.objects.select_for_update(no_key=True).order_by().defer("input", "traceback")


@compiled_once
def _locked_run_by_id(pk: UUID) -> QuerySet[Run]:
    return _runs_for_update().filter(pk=pk)


@compiled_once
def _locked_run_in_full(pk: UUID) -> QuerySet[Run]:
    runs = Run.objects.select_for_update(no_key=True, of=["self"]).select_related("started_by")
    return runs.filter(pk=pk).order_by()


@compiled_once
def _review_with_action(pk: UUID) -> QuerySet[Review]:
    reviews = Review.objects.filter(pk=pk).select_related("action__opinion").order_by()
    known = {"may_have_quorums": Exists(Quorum.objects.filter(review=pk))}
    return reviews.annotate(**known)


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
