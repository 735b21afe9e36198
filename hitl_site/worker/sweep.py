"""Find the work that no message announced. Any number of processes may sweep at once."""

import logging

from django.db import close_old_connections

from approvals.audit.chain import seal_events
from approvals.core.actions.rechecking import recheck_waiting
from approvals.core.kill_switch import wake_freed_actions
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.runs.wakeups import resend_nudges
from approvals.core.secrets import finish_rewriting
from approvals.insights.calibration.tallies import tally_up

_DUTIES = (
    pass_deadlines,
    recheck_waiting,
    wake_freed_actions,
    resend_nudges,
    seal_events,
    finish_rewriting,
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
