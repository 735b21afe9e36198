"""The threads that every worker runs in its main process.

They are not Celery tasks on a schedule, so deadlines pass while the broker is down.
"""

import logging
import threading
from collections.abc import Callable
from functools import partial

from django.utils import timezone

from agents.runtime.attached.watching import look_at_servers
from agents.runtime.heartbeat_thread import HeartbeatThread
from agents.storage.store.expiry import delete_expired
from approvals.audit.chain import seal_backlog
from approvals.core.actions.opinion_endings import end_overdue_opinions
from approvals.core.actions.rechecking import recheck_waiting
from approvals.core.kill_switch import wake_freed_actions
from approvals.core.repeating import ThreadsByKey, repeat
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.runs.streams import delete_old_streams
from approvals.core.secrets import finish_rewriting
from approvals.insights.calibration.tallies import tally_up
from approvals.insights.second_opinion.asking import start_due_requests
from approvals.integrations.dispatcher import Dispatcher
from approvals.integrations.mcp.joining import withdraw_abandoned_calls
from approvals.integrations.slack.socket_mode import SlackConnection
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

    def __init__(self, heartbeat: HeartbeatThread) -> None:
        self.heartbeat, self.stopping = heartbeat, threading.Event()
        self.jobs, self.slack = Jobs(), SlackConnection()
        self.threads: list[threading.Thread] = []

    def start(self) -> None:
        # Each round, with the seconds to wait after one that fails.
        loops: dict[str, tuple[Callable[[], float], float]] = {
            "sweep": (self._sweep, 1),
            "store-sweep": (delete_expired, 300),
            "attached-servers": (partial(look_at_servers, ThreadsByKey("attached-server")), 1),
            "dispatcher": (Dispatcher(self.stopping).make_round, 1),
            "slack": (self.slack.make_round, 30),
            "jobs": (self.jobs.make_round, 1),
            "second-opinions": (partial(start_due_requests, ThreadsByKey("second-opinion")), 1),
        }
        for name, (step, retry_seconds) in loops.items():
            loop = partial(repeat, step, self.stopping, retry_seconds)
            self.threads.append(threading.Thread(target=loop, name=name, daemon=True))
            self.threads[-1].start()

    def stop(self) -> None:
        self.stopping.set()
        for thread in self.threads:
            thread.join(timeout=1)  # the database may be gone
        self.jobs.stop()
        self.slack.close()

    def _sweep(self) -> float:
        if _attempt(check_again, "check whether the database has been restored") and sweep():
            self.heartbeat.swept_at = timezone.now()
        return SWEEP_EVERY_SECONDS
