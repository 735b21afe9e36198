"""Get a worker to look at a run. The row says that work is due; a message only saves time."""

import logging
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import partial
from typing import Any, cast

from celery import Celery
from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.module_loading import import_string
from kombu.exceptions import OperationalError

from approvals.core.actions.counting import count_session
from approvals.core.locks import LockedRun
from approvals.models import Run, RunStatus
from approvals.values.context_variables import set_to

ADVANCE_TASK = "hitl.advance_run"
RESEND_AT_ONCE = 200
# Redis hands out the lower number first, so a flood of new runs keeps no decided one waiting.
_BEGUN_PRIORITY, _NEW_PRIORITY = 0, 3
_NEW = Q(status=RunStatus.QUEUED, lease=0)

logger = logging.getLogger(__name__)
_caller_is_worker = ContextVar("caller_is_worker", default=False)


def wake(run: LockedRun) -> None:
    if run.elsewhere:
        _complete_if_done(run)
    elif run.status == RunStatus.WAITING:
        run.move_to(RunStatus.QUEUED, due_at=first_resend_at())
        nudge_on_commit(run)
    elif run.status == RunStatus.RUNNING:
        run.update(woken=True)


def _complete_if_done(run: Run) -> None:
    """An agent elsewhere polls for itself, and its run ends with its one action."""
    if run.status == RunStatus.WAITING and not run.actions.filter(ended_at=None).exists():
        run.move_to(RunStatus.COMPLETED, due_at=None, ended_at=timezone.now())
        count_session(run)


def first_resend_at() -> datetime:
    """The `due_at` of a run that is being queued, which leaves a worker time to take it first.

    Embedded, a command's message never leaves its process, so there the sweep does not wait.
    """
    is_in_hand = settings.HITL_PRODUCTION or _caller_is_worker.get()
    return timezone.now() + (settings.HITL_RESEND_AFTER if is_in_hand else timedelta(0))


def nudge_on_commit(run: Run) -> None:
    if not _caller_is_worker.get():
        transaction.on_commit(partial(_nudge, run), robust=True)


def as_own_worker() -> AbstractContextManager[None]:
    """For a caller that advances its runs itself. If it dies, the sweep still finds them."""
    return set_to(_caller_is_worker, True)


def resend_nudges() -> None:
    """Find runs whose message was lost or whose worker died."""
    now = timezone.now()
    due = Run.objects.filter(due_at__lte=now).only("lease")
    begun = list(due.exclude(_NEW).order_by("due_at")[:RESEND_AT_ONCE])
    new = list(due.filter(_NEW).order_by("created_at")[:RESEND_AT_ONCE])
    # Most new runs merely wait their turn. One that was lost becomes the oldest, and is sent then.
    for run in begun + new[:1] + (new[1 : _messages_missing()] if new[1:] else []):
        claimed = due.filter(pk=run.pk).update(due_at=now + settings.HITL_RESEND_AFTER)
        if claimed and not _nudge(run):
            return


def _messages_missing() -> int:
    """How many more new runs there are than messages in the broker."""
    broker: Any = _app().connection_for_write()
    with broker:
        try:
            queue = broker.default_channel.queue_declare(_app().conf.task_default_queue)
        except (OperationalError, *broker.connection_errors):
            return 0
    new = Run.objects.filter(_NEW, due_at__isnull=False).count()
    return max(0, new - int(queue.message_count))


def _nudge(run: Run) -> bool:
    priority = _BEGUN_PRIORITY if run.lease else _NEW_PRIORITY
    try:
        _app().send_task(
            ADVANCE_TASK, [str(run.pk)], priority=priority, retry=False, ignore_result=True
        )
    except OperationalError as error:
        logger.warning("Run %s waits for the sweep: the broker is down (%s)", run.pk, error)
        return False
    return True


def _app() -> Celery:
    """Not Celery's `current_app`, which an agent that has its own would have replaced."""
    return cast(Celery, import_string(settings.HITL_CELERY_APP))
