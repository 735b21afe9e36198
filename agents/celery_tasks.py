import logging
from uuid import UUID

from celery import shared_task

from agents.log_context import working_on
from agents.runner import advance
from approvals.services.wakeups import ADVANCE_TASK

logger = logging.getLogger(__name__)


@shared_task(name=ADVANCE_TASK, ignore_result=True)
def advance_run(run_id: str) -> None:
    """The message says only "look at this run", so a lost or repeated one does no harm."""
    with working_on(UUID(run_id)):
        try:
            advance(UUID(run_id))
        except Exception:  # Celery would log it too late for the run's secrets to be masked
            logger.exception("The run could not be advanced. The sweep will bring it back")
