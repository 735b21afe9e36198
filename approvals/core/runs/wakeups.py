"""Get a worker to look at a run. The row says that work is due; a message only saves time."""

import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import cache, lru_cache, partial
from typing import cast
from uuid import UUID, uuid4

from celery import Celery
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string

from approvals.core.actions.counting import count_session
from approvals.core.locks import LockedRun
from approvals.models import Run, RunStatus
from approvals.values.context_variables import set_to

# Two tasks, since a worker takes a run that has begun ahead of new ones.
START_TASK, ADVANCE_TASK = "hitl.start_run", "hitl.advance_run"
HEAD_START = timedelta(seconds=4)
USEFUL_FOR_SECONDS = 2  # by then the workers have looked for themselves
WARN_EVERY_SECONDS = 60
BACKLOG_AFTER, MOST_COUNTED = timedelta(seconds=5), 1_000

logger = logging.getLogger(__name__)
_caller_is_worker = ContextVar("caller_is_worker", default=False)


def wake(run: LockedRun) -> None:
    if run.elsewhere:
        _complete_if_done(run)
    elif run.status == RunStatus.WAITING:
        run.move_to(RunStatus.QUEUED, due_at=due_from())
        nudge_on_commit(run)
    elif run.status == RunStatus.RUNNING:
        run.update(woken=True)


def _complete_if_done(run: Run) -> None:
    """An agent elsewhere polls for itself, and its run ends with its one action."""
    if run.status == RunStatus.WAITING and not run.actions.filter(ended_at=None).exists():
        run.move_to(RunStatus.COMPLETED, due_at=None, ended_at=timezone.now())
        count_session(run)


def due_from() -> datetime:
    """The `due_at` of a run that is being queued."""
    return timezone.now() + (HEAD_START if _caller_is_worker.get() else timedelta(0))


def nudge_on_commit(run: Run) -> None:
    if not (run.is_nudged or _caller_is_worker.get()):
        transaction.on_commit(partial(_nudge, run), robust=True)


def as_own_worker() -> AbstractContextManager[None]:
    """For a caller that advances its runs itself. If it dies, a worker still finds them."""
    return set_to(_caller_is_worker, True)


def due_runs(*, begun: bool) -> QuerySet[Run]:
    """Those that wait for a worker, the longest first."""
    due = Run.objects.filter(due_at__lte=timezone.now(), holder=None).order_by("due_at")
    return due.filter(lease__gt=0) if begun else due.filter(lease=0)


def backlog() -> int:
    """How many runs have waited more than a moment for a worker, up to the most that is counted."""
    late = Run.objects.filter(due_at__lt=timezone.now() - BACKLOG_AFTER, holder=None)
    return late.order_by()[:MOST_COUNTED].count()


def nudge_early(run: LockedRun) -> None:
    """Before a decision is stored. The worker is then waiting for the run's lock as that ends."""
    if run.status == RunStatus.WAITING and not (run.elsewhere or _caller_is_worker.get()):
        run.is_nudged = True
        _nudge(run)


def _nudge(run: Run) -> None:
    task = ADVANCE_TASK if run.lease else START_TASK
    _sender(os.getpid()).submit(_send, task, run.pk, time.monotonic() + USEFUL_FOR_SECONDS)


@cache
def _sender(pid: int) -> ThreadPoolExecutor:
    """So that no request waits for a broker that hangs."""
    return ThreadPoolExecutor(1, "hitl-messages")


def _send(task: str, run_id: UUID, useful_until: float) -> None:
    try:
        if time.monotonic() < useful_until:
            # Celery's shorter protocol, since `send_task` takes three times as long.
            with _app().producer_or_acquire() as producer:
                body = {"task": task, "id": uuid4().hex, "args": [str(run_id)]}
                producer.publish(body, routing_key=_app().conf.task_default_queue)
    except Exception as error:  # kombu passes on some of Redis's errors as they are
        _warn_once(int(time.monotonic() / WARN_EVERY_SECONDS), str(error))


@lru_cache(maxsize=8)
def _warn_once(period: int, error: str) -> None:
    logger.warning("Runs start a moment late: the broker is down (%s)", error)


def _app() -> Celery:
    """Not Celery's `current_app`, which an agent that has its own would have replaced."""
    return cast(Celery, import_string(settings.HITL_CELERY_APP))
