"""The tools that agents have, side by side with what the draft says about them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from approvals.core.drafts import Draft
from approvals.models import Agent, Tool
from approvals.policy.entries import rows_of
from approvals.policy.facts import Facts
from approvals.policy.rows import NOT_ABOUT_RISK
from approvals.policy.vocabulary import fold
from approvals.policy.wording import shown

_DEFAULTS = {
    "cost": "Not stated",
    "reversibility": Facts.reversibility,
    "impact": Facts.impact,
    "confidence": "Not stated",
}
COLUMNS = [*_DEFAULTS, "tags"]


@dataclass(frozen=True)
class ToolRow:
    name: str
    agent: str  # empty if no agent has been seen with it
    entry: str  # the name in the policy that an edit goes to
    declared: dict[str, Any] | None
    overrides: dict[str, Any] | None
    arguments: list[str]
    in_draft: bool
    listed: Tool | None = None  # if an MCP server lists it
    is_unguarded: bool = False  # a graph's, which only its middleware could be gating

    @property
    def has_changed(self) -> bool:
        return bool(self.listed and self.listed.changed_definition)

    @property
    def is_unknown(self) -> bool:
        says_nothing = bool(self.overrides) and set(self.overrides or ()) <= NOT_ABOUT_RISK
        return self.declared is None and (self.overrides is None or says_nothing)

    @property
    def full_name(self) -> str:
        return f"{self.agent}.{self.name}" if self.agent else self.name

    @property
    def declared_facts(self) -> list[tuple[str, str]]:
        return [(fact, shown(value)) for fact, value in (self.declared or {}).items()]

    @property
    def cells(self) -> list[tuple[str, str, bool]]:
        """Each fact, its value, and whether it is the policy that sets it."""
        overrides = self.overrides or {}
        facts = _DEFAULTS | (self.declared or {}) | overrides
        if "currency" in facts:
            facts["cost"] = f"{shown(facts['cost'])} in {facts['currency']}"
        return [(fact, shown(facts.get(fact, [])), fact in overrides) for fact in COLUMNS]


def tool_rows(draft: Draft) -> list[ToolRow]:
    """Those that nobody has described come first."""
    entries, tools = rows_of(draft.entries, "tools"), list(Tool.objects.all())
    sharing = Counter(tool.name for tool in tools)
    deciding = (n for n, e in rows_of(draft.entries, "agents").items() if e.get("policy_decides"))
    ungated = set(map(fold, Agent.objects.values_list("name", flat=True))) - {*map(fold, deciding)}
    rows = []
    for tool in tools:
        names = [name for name in (tool.name, str(tool)) if name in entries]
        overrides = {fact: value for name in names for fact, value in entries[name].items()}
        is_open_ended = tool.schema.get("additionalProperties")
        is_shared = sharing[tool.name] > 1 or tool.definition  # another server may add its name
        rows.append(
            ToolRow(
                name=tool.name,
                agent=tool.agent,
                entry=names[-1] if names else str(tool) if is_shared else tool.name,
                declared=tool.declared,
                overrides=overrides if names else None,
                arguments=[] if is_open_ended else list(tool.schema.get("properties", ())),
                in_draft=any(f"tools.{name}" in draft.changes for name in (tool.name, str(tool))),
                listed=tool if tool.definition else None,
                is_unguarded=tool.is_undeclared and fold(tool.agent) in ungated,
            )
        )
    for name in entries.keys() - {row.entry for row in rows}:
        rows.append(
            ToolRow(name, "", name, None, entries[name], [], f"tools.{name}" in draft.changes)
        )
    return sorted(rows, key=lambda row: (not row.is_unknown, not row.agent, row.agent, row.name))
