"""Locks that last until the transaction ends."""

from dataclasses import dataclass
from uuid import UUID

from django.db import connection

from approvals.models import Review, Run, RunStatus
from approvals.services.errors import NotFound


@dataclass(frozen=True)
class Lease:
    """A worker's right to advance a run."""

    run_id: UUID
    number: int


class LeaseLost(Exception):
    """The run was cancelled, or another worker has taken it over."""


def lock_run(run_id: UUID) -> Run:
    # no_key: rows that merely refer to the run can still be written.
    return Run.objects.select_for_update(no_key=True).defer("input", "traceback").get(pk=run_id)


def lock_leased_run(lease: Lease) -> Run:
    run = lock_run(lease.run_id)
    if run.lease != lease.number or run.status != RunStatus.RUNNING:
        raise LeaseLost(f"{run} is {run.status} under lease {run.lease}")
    return run


def lock_review(review_id: UUID) -> Review:
    run_id = Review.objects.filter(pk=review_id).values_list("run_id", flat=True).first()
    if run_id is None:
        raise NotFound("There is no such review.")
    run = lock_run(run_id)
    review = Review.objects.select_related("action").get(pk=review_id)
    review.run = run
    if review.action:
        review.action.run = run
    return review


def lock_name(name: str) -> None:
    """Lock something that has no row. On SQLite every transaction already runs alone."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])
