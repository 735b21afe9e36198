"""The threads that every worker runs in its main process.

They are not Celery tasks on a schedule, so deadlines pass while the broker is down.
"""

import logging
import threading
from collections.abc import Callable
from functools import partial

from django.utils import timezone

from agents.runtime.attached.watching import keep_watching
from agents.runtime.heart import Heart
from agents.storage.store.expiry import keep_deleting_expired
from approvals.audit.chain import seal_backlog
from approvals.core.actions.opinion_endings import end_overdue_opinions
from approvals.core.actions.rechecking import recheck_waiting
from approvals.core.kill_switch import wake_freed_actions
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.runs.streams import delete_old_streams
from approvals.core.secrets import finish_rewriting
from approvals.insights.calibration.tallies import tally_up
from approvals.insights.second_opinion.asking import Asker
from approvals.integrations.dispatcher import Dispatcher
from approvals.integrations.mcp.joining import withdraw_abandoned_calls
from approvals.integrations.slack.socket_mode import keep_connected
from hitl_site.restores.guard import check_again
from hitl_site.worker.jobs import Jobs

_DUTIES = (
    pass_deadlines,
    end_overdue_opinions,
    recheck_waiting,
    wake_freed_actions,
    seal_backlog,
    finish_rewriting,
    withdraw_abandoned_calls,
    tally_up,
    delete_old_streams,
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
        return False
    return True


class Loops:
    """A thread for each, so that a slow sweep shows as that, and not as a dead worker."""

    def __init__(self, heart: Heart) -> None:
        self.heart, self.stopping = heart, threading.Event()
        self.dispatcher, self.jobs, self.asker = Dispatcher(), Jobs(), Asker()
        self.threads: list[threading.Thread] = []

    def start(self) -> None:
        loops: dict[str, Callable[[], None]] = {
            "sweep": self._sweep,
            "store-sweep": partial(keep_deleting_expired, self.stopping),
            "attached-servers": partial(keep_watching, self.stopping),
            "dispatcher": self.dispatcher.run,
            "slack": partial(keep_connected, self.stopping),
            "jobs": self.jobs.run,
            "second-opinions": self.asker.run,
        }
        for name, loop in loops.items():
            self.threads.append(threading.Thread(target=loop, name=name, daemon=True))
            self.threads[-1].start()

    def stop(self) -> None:
        self.dispatcher.stopping.set()
        self.asker.stopping.set()
        self.jobs.stop()
        self.stopping.set()
        for thread in self.threads:
            thread.join(timeout=1)  # the database may be gone

    def _sweep(self) -> None:
        while not self.stopping.is_set():
            if _attempt(check_again, "check whether the database has been restored") and sweep():
                self.heart.swept_at = timezone.now()
            self.stopping.wait(SWEEP_EVERY_SECONDS)
