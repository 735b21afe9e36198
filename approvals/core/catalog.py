"""Keep the list of agents and tools that workers have seen."""

from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from approvals.models import Agent, Tool
from approvals.policy.document import Policy
from approvals.policy.facts import Declaration
from approvals.policy.validation import KnownTool
from approvals.policy.vocabulary import fold
from approvals.sql.compiled import compiled_once


def note_agent(name: str, *, load_error: str = "", **found: Any) -> None:
    Agent.objects.update_or_create(name=name, defaults={"load_error": load_error, **found})


def note_tool(agent: str, name: str, declared: Declaration | None, schema: Any) -> None:
    facts = {"declared": declaration_json(declared), "schema": schema or {}}
    tool, _ = Tool.objects.get_or_create(agent=agent, name=name, defaults=facts)
    if not is_as_noted(tool, declared, schema):
        Tool.objects.filter(pk=tool.pk).update(**facts)


def is_as_noted(tool: Tool, declared: Declaration | None, schema: Any) -> bool:
    return (tool.declared, tool.schema) == (declaration_json(declared), schema or {})


@compiled_once
def tools_of(agent: str) -> QuerySet[Tool]:
    return Tool.objects.filter(agent=agent).order_by()


@compiled_once
def input_schema_of(agent: str) -> QuerySet[Agent, tuple[Any]]:
    return Agent.objects.filter(name=agent).order_by().values_list("input_schema")


def declaration_json(declared: Declaration | None) -> dict[str, Any] | None:
    return None if declared is None else declared.model_dump(mode="json", exclude_none=True)


def known_tools() -> list[KnownTool]:
    return [
        KnownTool(tool.name, tool.agent, tool.declaration, tool.schema)
        for tool in Tool.objects.all()
    ]


def agent_names() -> list[str]:
    with_tools = Tool.objects.values_list("agent", flat=True)
    return sorted({*Agent.objects.values_list("name", flat=True), *with_tools})


def agent_as_known(name: str, policy: Policy) -> str:
    """`Billing` is `billing`, if that is how the policy or an earlier call has written it."""
    for listed in policy.agents:
        if fold(listed) == fold(name):
            return listed
    seen = Agent.objects.values_list("name").union(Tool.objects.order_by().values_list("agent"))
    return min((known for (known,) in seen if fold(known) == fold(name)), default=name)


def tool_names(agents: Iterable[str] | None = None) -> list[str]:
    tools = Tool.objects.all() if agents is None else Tool.objects.filter(agent__in=agents)
    return sorted(set(tools.values_list("name", flat=True)))
