from typing import Any
from uuid import UUID

from ninja import Router
from pydantic import BaseModel

from approvals.api.access import ApiRequest
from approvals.api.bodies import replies
from approvals.core.runs import control
from approvals.core.runs.steps import state_at
from approvals.models import Run, RunStatus
from approvals.retention.erasing import REMOVED

router = Router(tags=["runs"])


class RunReply(BaseModel):
    id: UUID
    agent: str
    thread: UUID
    status: RunStatus
    state: Any
    error: str | None

    @classmethod
    def of(cls, run: Run, *, is_new: bool = False) -> "RunReply":
        return cls(
            id=run.pk,
            agent=run.agent,
            thread=run.thread,
            status=RunStatus(run.status),
            state=REMOVED if run.pruned_at else {} if is_new else state_at(run),
            error=run.error or None,
        )


@router.get("/runs/{id}", response=replies(200, RunReply, 404))
def get_run(request: ApiRequest, id: UUID) -> RunReply:
    return RunReply.of(control.find_run(id, request.auth))


@router.post("/runs/{id}/cancel", response=replies(200, RunReply, 404, 409))
def cancel_run(request: ApiRequest, id: UUID) -> RunReply:
    """Its open reviews close, and no action starts afterwards."""
    return RunReply.of(control.cancel_run(control.find_run(id, request.auth).pk, request.auth))
