"""Each agent is one assistant, which cannot be changed."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid5

from agents.loading.manifest import AgentEntry, list_agents
from agents.protocol.bodies import AssistantSearch, Values, selected
from agents.protocol.routing import Call, Routes
from approvals.core.errors import Forbidden, NotFound
from approvals.core.policies import active_policy
from approvals.core.visibility import why_not_use
from approvals.models import Agent, User
from approvals.policy.vocabulary import fold

# LangGraph's servers derive the same ids, so a client that has stored one keeps working.
_NAMESPACE = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")

routes = Routes()


def assistant_id(agent: str) -> str:
    return str(uuid5(_NAMESPACE, agent))


def find_assistant(given: str) -> AgentEntry:
    """By its name or its id."""
    agents = list_agents()
    alike = (e for name, e in agents.items() if fold(given) in (fold(name), assistant_id(name)))
    if entry := agents.get(given) or next(alike, None):
        return entry
    raise NotFound(f"There is no assistant {given[:150]!r}. POST /assistants/search lists them.")


@routes("POST", "/assistants/search")
def search(call: Call) -> list[Values]:
    wanted = call.read(AssistantSearch)
    found = sorted(_matching(call.user, wanted), key=lambda each: each[wanted.sort_by])
    page = (found[::-1] if wanted.sort_order == "desc" else found)[wanted.offset :][: wanted.limit]
    return [selected(each, wanted.select) for each in page]


@routes("POST", "/assistants/count")
def count(call: Call) -> int:
    return len(_matching(call.user, call.read(AssistantSearch)))


@routes("GET", "/assistants/{assistant}")
def get(call: Call, assistant: str) -> Values:
    return _shown(_allowed(call.user, assistant))


@routes("GET", "/assistants/{assistant}/schemas")
def schemas(call: Call, assistant: str) -> dict[str, Any]:
    name = _allowed(call.user, assistant).name
    agent = Agent.objects.filter(name=name).first() or Agent()
    state, keys = agent.state_schema, agent.output_keys
    parts = {k: v for k, v in state.get("properties", {}).items() if keys is None or k in keys}
    return {
        "graph_id": name,
        "input_schema": agent.input_schema or None,
        "state_schema": state or None,
        "output_schema": state | {"properties": parts} if parts else None,
        "config_schema": None,
        "context_schema": None,  # its keys are among the input's
    }


def _allowed(user: User, given: str) -> AgentEntry:
    entry = find_assistant(given)
    if refusal := why_not_use(user, entry.name, active_policy()):
        raise Forbidden(refusal)
    return entry


def _matching(user: User, wanted: AssistantSearch) -> list[Values]:
    policy = active_policy()
    return [
        shown
        for name, entry in list_agents().items()
        if not why_not_use(user, name, policy)
        and fold(wanted.graph_id or name) == fold(name)
        and fold(wanted.name) in fold(name)
        and wanted.metadata.items() <= (shown := _shown(entry))["metadata"].items()
    ]


def _shown(entry: AgentEntry) -> Values:
    listed_at = datetime.fromtimestamp(entry.manifest.stat().st_mtime, UTC)
    return {
        "assistant_id": assistant_id(entry.name),
        "graph_id": entry.name,
        "name": entry.name,
        "description": entry.description or None,
        "config": {},
        "context": {},
        "metadata": {"created_by": "system"},
        "version": 1,
        "created_at": listed_at,
        "updated_at": listed_at,
    }
