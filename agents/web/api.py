from typing import Any
from uuid import UUID

from ninja import Router, Status
from pydantic import Field

from agents.loading.manifest import find_agent
from agents.runtime import starting
from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, IdempotencyKey, replies
from approvals.api.runs import RunReply
from approvals.core.idempotency import make_once
from approvals.core.runs import control
from approvals.models import Run

router = Router(tags=["runs"])


class ConfigBody(Body):
    configurable: dict[str, Any] | None = None


class RunBody(Body):
    agent: str
    input: Any
    on_behalf_of: str | None = Field(None, description="The person that the run works for.")
    thread: UUID | None = Field(None, description="Continue an ended run's conversation.")
    context: dict[str, Any] | None = Field(None, description="The graph's runtime context.")
    config: ConfigBody | None = Field(None, description="Values for the graph's config.")

    def identifying_fields(self) -> dict[str, Any]:
        """Without the later fields if unset, so that keys stored by release 0.1 still match."""
        unset = {name for name in ("context", "config") if getattr(self, name) is None}
        return self.model_dump(exclude=unset)


@router.post("/runs", response=replies(201, RunReply, 403, 409, 413))
def start_run(request: ApiRequest, body: RunBody, key: IdempotencyKey = None) -> Status[RunReply]:
    def start() -> Run:
        agent, person = find_agent(body.agent.strip()), body.on_behalf_of or ""
        agent.check_input(body.input)
        return starting.start_run(
            agent.name,
            body.input,
            user,
            on_behalf_of=person,
            thread=body.thread,
            context=body.context,
            configurable=body.config.configurable if body.config else None,
        )

    user = request.auth
    if not key:
        return Status(201, RunReply.of(start(), is_new=True))
    run_id = make_once(user, key, [request.path, body.identifying_fields()], lambda: start().pk)
    return Status(201, RunReply.of(control.find_run(run_id, user)))
