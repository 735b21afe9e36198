from typing import Any
from uuid import UUID

from ninja import Router, Status
from pydantic import Field

from agents.loading.manifest import find_agent
from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, IdempotencyKey, replies
from approvals.api.runs import RunReply
from approvals.services.idempotency import make_once
from approvals.services.runs import control

router = Router(tags=["runs"])


class RunBody(Body):
    agent: str
    input: Any
    on_behalf_of: str | None = Field(None, description="The person that the run works for.")
    thread: UUID | None = Field(None, description="Continue an ended run's conversation.")


@router.post("/runs", response=replies(201, RunReply, 409, 413))
def start_run(request: ApiRequest, body: RunBody, key: IdempotencyKey = None) -> Status[RunReply]:
    def start() -> UUID:
        agent, person = find_agent(body.agent.strip()), body.on_behalf_of or ""
        agent.check_input(body.input)
        return control.start_run(
            agent.name, body.input, user, on_behalf_of=person, thread=body.thread
        ).pk

    user = request.auth
    run_id = make_once(user, key, [request.path, body.model_dump()], start)
    return Status(201, RunReply.of(control.find_run(run_id, user)))
