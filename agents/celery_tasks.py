from uuid import UUID

from celery import shared_task

from agents.runner import advance
from approvals.services.wakeups import ADVANCE_TASK


@shared_task(name=ADVANCE_TASK, ignore_result=True)
def advance_run(run_id: str) -> None:
    """The message says only "look at this run", so a lost or repeated one does no harm."""
    advance(UUID(run_id))
