"""Find the work that no message announced. Any number of processes may sweep at once."""

import logging

from django.db import close_old_connections

from approvals.services.actions.rechecking import recheck_waiting
from approvals.services.audit_chain import seal_events
from approvals.services.kill_switch import wake_freed_actions
from approvals.services.reviews.deadlines import pass_deadlines
from approvals.services.runs.wakeups import resend_nudges
from approvals.services.tallies import tally_up

_DUTIES = (
    pass_deadlines,
    recheck_waiting,
    wake_freed_actions,
    resend_nudges,
    seal_events,
    tally_up,
)

logger = logging.getLogger(__name__)


def sweep() -> bool:
    """Returns whether every duty was done."""
    all_done = True
    for duty in _DUTIES:
        try:
            duty()
        except Exception:
            logger.exception("The sweep could not %s", duty.__name__.replace("_", " "))
            close_old_connections()
            all_done = False
    return all_done
