from typing import Annotated, Any
from uuid import UUID

from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from agents.loading.manifest import find_agent, list_agents
from agents.runtime import starting
from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, IdempotencyKey, replies
from approvals.api.paging import Page, PageQuery, later_than, next_page
from approvals.api.runs import RunReply
from approvals.core.idempotency import make_once
from approvals.core.runs import control
from approvals.core.visibility import Agents, visibility_of
from approvals.models import Agent, Run, RunStatus
from approvals.policy.vocabulary import AnyCase, fold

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


class RunFilter(PageQuery):
    agent: str | None = Field(None, max_length=150, pattern=r"^[^\x00]*$")
    status: Annotated[RunStatus | None, AnyCase] = None
    thread: UUID | None = None
    after: UUID | None = Field(None, description="The id of the last run already seen.")


class RunPage(Page):
    items: list[RunReply]


class AgentFilter(PageQuery):
    after: str = Field("", description="The name of the last agent already seen.")


class AgentReply(BaseModel):
    name: str
    description: str | None
    input_schema: dict[str, Any] | None = Field(description="Null until a worker has loaded it.")


class AgentPage(Page):
    items: list[AgentReply]


@router.get("/agents", response=replies(200, AgentPage))
def get_agents(request: ApiRequest, wanted: Query[AgentFilter]) -> AgentPage:
    """Those that `langgraph.json` lists, by name, without other teams'."""
    visible = visibility_of(request.auth)
    schemas = dict(Agent.objects.values_list("name", "input_schema"))
    found = [
        AgentReply(
            name=name, description=entry.description or None, input_schema=schemas.get(name) or None
        )
        for name, entry in sorted(list_agents().items())
        if name > wanted.after and visible.knows_of(name)
    ]
    more = next_page(request, found, wanted.limit, lambda agent: agent.name)
    return AgentPage(items=found[: wanted.limit], next=more)


@router.get("/runs", response=replies(200, RunPage, 404))
def list_runs(request: ApiRequest, wanted: Query[RunFilter]) -> RunPage:
    """The oldest first. An agent's account sees its own."""
    runs = visibility_of(request.auth).runs().defer("input", "options", "traceback")
    runs = runs.filter(**wanted.model_dump(include={"status", "thread"}, exclude_none=True))
    if wanted.agent:
        runs = runs.filter(Agents(frozenset([fold(wanted.agent)])).named_in("agent"))
    if wanted.after:
        runs = runs.filter(later_than(control.find_run(wanted.after, request.auth)))
    found = list(runs.order_by("created_at", "id").prefetch_related("steps")[: wanted.limit + 1])
    more = next_page(request, found, wanted.limit, lambda run: run.pk)
    return RunPage(items=[RunReply.of(run) for run in found[: wanted.limit]], next=more)


@router.post("/runs", response=replies(201, RunReply, 403, 409, 413))
def start_run(request: ApiRequest, body: RunBody, key: IdempotencyKey = None) -> Status[RunReply]:
    def start() -> Run:
        agent = find_agent(body.agent.strip(), visibility_of(user).knows_of)
        starting.check_may_start(agent, body.input, user)
        return starting.start_run(
            agent.name,
            body.input,
            user,
            on_behalf_of=body.on_behalf_of or "",
            thread=body.thread,
            context=body.context,
            configurable=body.config.configurable if body.config else None,
        )

    user = request.auth
    if not key:
        return Status(201, RunReply.of(start(), is_new=True))
    run_id = make_once(user, key, [request.path, body.identifying_fields()], lambda: start().pk)
    return Status(201, RunReply.of(control.find_run(run_id, user)))
