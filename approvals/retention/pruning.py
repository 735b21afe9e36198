"""Choose what is old enough to prune, and prune it in short transactions.

A thread goes as a whole, because its latest checkpoint holds what its earlier runs said.
"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.locks import lock_thread
from approvals.insights.calibration.tallies import recount_reasons
from approvals.models import (
    Action,
    Delivery,
    IdempotentRequest,
    Incident,
    PrunedThread,
    Review,
    ReviewStatus,
    Run,
    Thread,
)
from approvals.retention.erasing import erase

THREADS_AT_ONCE = 50
ROWS_AT_ONCE = 500


def ended_before(cutoff: datetime) -> QuerySet[Run]:
    return Run.objects.filter(pruned_at=None, created_at__lt=cutoff, ended_at__lt=cutoff)


def prunable(cutoff: datetime) -> QuerySet[Run]:
    """Runs in whose thread nothing is open, and nothing has ended or closed since."""
    thread, unsettled = OuterRef("thread"), Q(closed_at=None) | Q(closed_at__gte=cutoff)
    in_use = Q(ended_at=None) | Q(ended_at__gte=cutoff) | Q(due_at__isnull=False)
    return ended_before(cutoff).filter(
        ~Exists(Run.objects.filter(in_use, thread=thread)),
        ~Exists(Review.objects.filter(unsettled, run__thread=thread)),
        ~Exists(Incident.objects.filter(unsettled, run__thread=thread)),
        ~Exists(Delivery.objects.filter(due_at__isnull=False, event__run__thread=thread)),
    )


def batches_of_threads(cutoff: datetime) -> Iterator[set[UUID]]:
    """The oldest first. Each batch is looked for after the one before has been pruned."""
    oldest_first = prunable(cutoff).order_by("created_at").values_list("thread", "created_at")
    rest = oldest_first
    while found := list(rest[:THREADS_AT_ONCE]):
        yield {thread for thread, _ in found}
        rest = oldest_first.filter(created_at__gte=found[-1][1])


@transaction.atomic
def prune_threads(threads: Collection[UUID], cutoff: datetime, actor: audit.Actor) -> int:
    """Returns the number of runs. Their checkpoints are left, and noted as a `PrunedThread`."""
    for thread in sorted(threads):
        lock_thread(thread)
    rows = Run.objects.filter(thread__in=threads).order_by("pk")
    list(rows.select_for_update(no_key=True).values_list("pk"))
    # Asked again under the locks: a follow-up or an incident may have come since.
    runs = list(
        prunable(cutoff).filter(thread__in=threads).only("thread", "secret_count", "elsewhere")
    )
    erase(runs)
    Thread.objects.filter(pk__in={run.thread for run in runs}).delete()
    rows.filter(pk__in=[run.pk for run in runs]).update(pruned_at=timezone.now())
    with_checkpoints = {run.thread for run in runs if not run.elsewhere}
    PrunedThread.objects.bulk_create(PrunedThread(thread) for thread in with_checkpoints)
    rejected = Review.objects.filter(run__in=runs, status=ReviewStatus.REJECTED)
    for day in rejected.datetimes("closed_at", "day", tzinfo=UTC):
        recount_reasons(day.date())
    for run in runs:
        audit.record("run.pruned", run, actor)
    return len(runs)


def unused_threads(cutoff: datetime) -> QuerySet[Thread]:
    """A client made them, and has no run in them that is still whole."""
    runs = Run.objects.filter(thread=OuterRef("pk"), pruned_at=None)
    return Thread.objects.filter(~Exists(runs), updated_at__lt=cutoff)


def expired_sessions() -> QuerySet[Session]:
    return Session.objects.filter(expire_date__lt=timezone.now())


def old_idempotency_keys(cutoff: datetime) -> QuerySet[IdempotentRequest]:
    made = OuterRef("result_id")
    return IdempotentRequest.objects.filter(
        ~Exists(Run.objects.filter(pk=made, ended_at=None)),
        ~Exists(Action.objects.filter(pk=made, run__ended_at=None)),
        created_at__lt=cutoff,
    )


def delete_in_batches(rows: QuerySet[Any]) -> int:
    total = 0
    while keys := list(rows.values_list("pk", flat=True)[:ROWS_AT_ONCE]):
        total += rows.filter(pk__in=keys).delete()[0]
    return total
