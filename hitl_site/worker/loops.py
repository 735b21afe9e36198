"""The threads that every worker runs beside its pool.

They are not Celery tasks on a schedule, so deadlines pass while the broker is down, and neither a
dead mail server nor a long backtest takes a slot from a run.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from uuid import uuid4

from django.conf import settings
from django.db import Error, close_old_connections, connection
from django.utils import timezone

from agents.storage.store.expiry import keep_deleting_expired
from approvals.audit.chain import seal_events
from approvals.core import heartbeats
from approvals.core.actions.rechecking import recheck_waiting
from approvals.core.kill_switch import wake_freed_actions
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.runs.wakeups import resend_nudges
from approvals.core.secrets import finish_rewriting
from approvals.insights.calibration.tallies import tally_up
from approvals.integrations.dispatcher import Dispatcher
from hitl_site.restores.guard import check_again
from hitl_site.worker.jobs import Jobs

_DUTIES = (
    pass_deadlines,
    recheck_waiting,
    wake_freed_actions,
    resend_nudges,
    seal_events,
    finish_rewriting,
    tally_up,
)
SWEEP_EVERY_SECONDS = 1

logger = logging.getLogger(__name__)


def sweep() -> bool:
    """Do the work that no message announced. Returns whether all of it was done."""
    done = [_attempt(duty, duty.__name__.replace("_", " ")) for duty in _DUTIES]
    return all(done)


def _attempt(duty: Callable[[], object], what: str) -> bool:
    try:
        duty()
    except Exception:
        logger.exception("The sweep could not %s", what)
        close_old_connections()
        return False
    return True


class Loops:
    """A thread for each, so that a slow sweep shows as that, and not as a dead worker."""

    def __init__(self) -> None:
        self.worker = uuid4()
        self.swept_at: datetime | None = None
        self.stopping = threading.Event()
        self.dispatcher, self.jobs = Dispatcher(), Jobs()
        self.heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self.others: dict[str, Callable[[], None]] = {
            "sweep": self._sweep,
            "store-sweep": partial(keep_deleting_expired, self.stopping),
            "dispatcher": self.dispatcher.run,
            "jobs": self.jobs.run,
        }

    def start(self) -> None:
        self.heart.start()
        for name, loop in self.others.items():
            threading.Thread(target=loop, name=name, daemon=True).start()

    def stop(self) -> None:
        self.dispatcher.stopping.set()
        self.jobs.stop()
        self.stopping.set()
        if self.heart.is_alive():
            self.heart.join(timeout=2)  # the database may be gone

    def _sweep(self) -> None:
        while not self.stopping.is_set():
            # Before each sweep, since that is what would wake the runs in a restored database.
            if _attempt(check_again, "check whether the database has been restored") and sweep():
                self.swept_at = timezone.now()
            self.stopping.wait(SWEEP_EVERY_SECONDS)
        connection.close()

    def _beat(self) -> None:
        while not self.stopping.is_set():
            swept_at = self.swept_at
            try:
                heartbeats.beat(self.worker, swept_at)
            except Error as error:
                logger.warning("The worker's heartbeat could not be stored: %s", error)
                close_old_connections()
            else:
                with suppress(OSError):  # in production the folder need not exist
                    (settings.HITL_DATA_DIR / "heartbeat").touch()
            # Sooner until there is a first sweep to report.
            self.stopping.wait(heartbeats.BEAT_EVERY.total_seconds() if swept_at else 0.5)
        with suppress(Error):
            heartbeats.sign_off(self.worker)
        connection.close()
