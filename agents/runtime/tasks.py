import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from billiard.process import current_process
from celery import shared_task
from celery.worker import state as worker_state
from django.db import close_old_connections

from agents.runtime import time_limit
from agents.runtime.turns import advance
from approvals.core.log_context import working_on
from approvals.core.runs.wakeups import ADVANCE_TASK

logger = logging.getLogger(__name__)


@shared_task(name=ADVANCE_TASK, ignore_result=True)
def advance_run(run_id: str) -> None:
    """The message says only "look at this run", so a lost or repeated one does no harm."""
    if worker_state.should_stop is not None:
        return  # an embedded worker that is draining; the run stays due
    with working_on(UUID(run_id)):
        try:
            close_old_connections()  # as at the start of a request
            if current_process().name == "MainProcess":
                advance(UUID(run_id), time_limit.in_shared_process)
            else:
                with _outlasting_sigterm():
                    advance(UUID(run_id), time_limit.in_own_process)
        except Exception:  # Celery would log it too late for the run's secrets to be masked
            logger.exception("The run could not be advanced. The sweep will bring it back")


@contextmanager
def _outlasting_sigterm() -> Iterator[None]:
    """systemd signals every process of a service. The main one ends this one when it is done."""
    usual = signal.signal(signal.SIGTERM, lambda *_: None)  # programs would inherit SIG_IGN
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
