"""What requests may hold. A key that is not here is refused."""

from collections.abc import Collection
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from approvals.api.bodies import Body
from approvals.core.errors import Invalid

Values = dict[str, Any]
Mode = Literal["values", "updates", "messages", "messages-tuple", "custom"]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
AS_A_LIST = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)

_WAY_ROUND = "It could skip or repeat a reviewed action, so this site does not allow it."
_OWN_BREAKPOINTS = "Breakpoints are the graph's own here. Compile it with them."
_REFUSED = {
    "update": _WAY_ROUND,
    "goto": _WAY_ROUND,
    "supersteps": _WAY_ROUND,
    "interrupt_before": _OWN_BREAKPOINTS,
    "interrupt_after": _OWN_BREAKPOINTS,
    "webhook": "An admin sets up this site's webhooks.",
    "ttl": "Threads are removed by `hitl prune`.",
}


class Request(Body):
    """The SDKs send null or an empty value for what is unset."""

    @model_validator(mode="before")
    @classmethod
    def _without_empty_extras(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        extras = {key for key, value in given.items() if key not in cls.model_fields}
        if refused := {key: _REFUSED[key] for key in extras & _REFUSED.keys() if given[key]}:
            raise Invalid(refused)
        return {k: v for k, v in given.items() if v is not None and (v or k not in extras)}


class Paged(Request):
    limit: int = Field(10, ge=1, le=1_000)
    offset: int = Field(0, ge=0, le=10_000_000)
    select: Annotated[list[str] | None, AS_A_LIST] = None


class AssistantSearch(Paged):
    graph_id: str | None = None
    name: str = ""
    metadata: Values = {}
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "name"
    sort_order: Literal["asc", "desc"] = "asc"


class ThreadChange(Request):
    metadata: Values = {}


class NewThread(ThreadChange):
    thread_id: UUID | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadSearch(Paged):
    metadata: Values = {}
    ids: list[UUID] | None = Field(None, max_length=1_000)
    status: ThreadStatus | None = None
    sort_by: Literal["thread_id", "status", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"


class Checkpoint(BaseModel):
    checkpoint_id: str | None = None
    checkpoint_ns: Literal[""] | None = Field(None, description="A subgraph's are not given out.")

    @model_validator(mode="before")
    @classmethod
    def _in_any_form(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given.get("configurable", given)
        return {"checkpoint_id": given} if isinstance(given, str) else given


class StateQuery(Request):
    checkpoint: Checkpoint = Checkpoint()
    subgraphs: bool = False  # accepted, though only the outermost graph's state is given
    select: Annotated[list[str] | None, AS_A_LIST] = None


class HistoryQuery(Paged):
    before: Checkpoint = Checkpoint()
    checkpoint: Checkpoint = Checkpoint()
    metadata: Values = {}


class RunSearch(Paged):
    status: Literal["pending", "running", "interrupted", "success", "error", "timeout"] | None = (
        None
    )


class Command(Request):
    resume: Any = None


class Config(Request):
    configurable: Values | None = None
    metadata: Values = {}
    tags: list[str] = []
    recursion_limit: int = Field(0, ge=0)


class NewRun(Request):
    assistant_id: str
    input: Any = None
    command: Command | None = None
    config: Config = Config()
    context: Values | None = None
    metadata: Values = {}
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None
    stream_mode: Annotated[list[Mode], AS_A_LIST] = ["values"]
    stream_subgraphs: bool = False
    if_not_exists: Literal["create", "reject"] = "reject"
    # Clients send "enqueue" by default. Nothing is queued here, so on a live run it is refused.
    multitask_strategy: Literal["reject", "enqueue", "interrupt"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["keep"] = "keep"
    # Accepted and ignored: every run is durable and resumable.
    stream_resumable: bool = True
    strict_resume: bool = True
    checkpoint_during: bool = True
    durability: Literal["sync", "async", "exit"] = "sync"

    @property
    def given_checkpoint(self) -> str:
        return self.checkpoint.checkpoint_id or self.checkpoint_id or ""


class Join(Request):
    # The SDKs add hints, and drop for themselves what a server then sends in excess.
    model_config = ConfigDict(extra="ignore")

    stream_mode: Annotated[list[Mode] | None, AS_A_LIST] = None
    stream_subgraphs: bool | None = None
    cancel_on_disconnect: bool = False
    after: int | None = Field(None, ge=0, le=2**30, description="The turn whose pause it knows of.")


class Cancel(Request):
    wait: bool = False  # a run is always cancelled before the reply
    action: Literal["interrupt"] = "interrupt"


def selected(found: Values, names: Collection[str] | None) -> Values:
    if unknown := set(names or ()) - found.keys():
        raise Invalid({"select": f"There is no field {min(unknown)[:80]!r}."})
    return {name: found[name] for name in names} if names else found
