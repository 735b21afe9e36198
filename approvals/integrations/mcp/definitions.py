"""What each server says of its tools, and whether that has changed since an admin saw it."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from approvals import audit
from approvals.core.errors import Conflict
from approvals.core.locks import lock_name
from approvals.models import McpServer, Tool, User

# What a model or a reviewer goes by. An icon may change unnoticed.
PARTS = {
    "title": "Title",
    "description": "Description",
    "annotations": "Annotations",
    "inputSchema": "Arguments",
    "outputSchema": "Result",
}


def is_nameable(tool: str) -> bool:
    """Whether a policy could name it. Any other tool is left out."""
    return 0 < len(tool) <= 150 and tool.isprintable() and tool == tool.strip()


def definition_of(listed: Mapping[str, Any]) -> dict[str, Any]:
    return {part: listed[part] for part in PARTS if part in listed}


def stamp_of(definition: Any) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()


def note_servers(names: Collection[str]) -> None:
    McpServer.objects.exclude(name__in=names).delete()
    McpServer.objects.bulk_create([McpServer(name=name) for name in names], ignore_conflicts=True)


def note_problem(server: str, problem: str) -> None:
    state = {"problem": problem, "since": timezone.now()}
    McpServer.objects.update_or_create(name=server, defaults=state)


@transaction.atomic
def note_tools(server: str, tools: Mapping[str, Mapping[str, Any]]) -> None:
    """`tools` is its whole list."""
    lock_name(f"tools:{server}")
    note_problem(server, "")
    known = {tool.name: tool for tool in Tool.objects.filter(agent=server)}
    for name, listed in tools.items():
        _note(known.pop(name, Tool(agent=server, name=name)), definition_of(listed))
    Tool.objects.filter(pk__in=[tool.pk for tool in known.values()]).update(is_gone=True)


def note_tool(server: str, listed: Mapping[str, Any]) -> None:
    """Before a call is assessed. Another process may have stored what its own copy lists."""
    name, definition = listed["name"], definition_of(listed)
    stored = Tool.objects.filter(agent=server, name=name)
    if stored.values_list("definition", flat=True).first() != definition:
        with transaction.atomic():
            lock_name(f"tools:{server}")
            _note(stored.first() or Tool(agent=server, name=name), definition)


def _note(tool: Tool, definition: dict[str, Any]) -> None:
    if tool.definition == definition and not tool.is_gone:
        return
    if tool.seen_definition is None:
        tool.seen_definition = definition
    # Changing back clears nothing, since a model has read it.
    elif definition not in (tool.seen_definition, tool.definition):
        tool.changed_definition = definition
        audit.record("tool.changed", tool=str(tool))
    tool.definition, tool.schema, tool.declared = definition, definition["inputSchema"], None
    tool.is_gone = False
    tool.save()


@transaction.atomic
def accept_change(tool: Tool, stamp: str, admin: User) -> None:
    """`stamp` is of the change that the admin was shown."""
    lock_name(f"tools:{tool.agent}")
    tool.refresh_from_db()
    if tool.changed_definition is None:
        return
    if stamp != stamp_of([tool.changed_definition, tool.definition]):
        raise Conflict(f"{tool} has changed again since you opened this page. Look once more.")
    tool.seen_definition, tool.changed_definition = tool.definition, None
    tool.save()
    audit.record("tool.change_seen", actor=admin, tool=str(tool))


def offered_facts(definition: Mapping[str, Any]) -> dict[str, str]:
    """What its annotations would mean in the policy. A hint that is left out reads as the worse."""
    hints = definition.get("annotations", {})
    if not hints.keys() & {"readOnlyHint", "destructiveHint", "openWorldHint"}:
        return {}
    if hints.get("readOnlyHint"):
        reversibility = "reversible"
    else:
        reversibility = "irreversible" if hints.get("destructiveHint", True) else "partial"
    impact = "limited" if hints.get("openWorldHint", True) else "internal"
    return {"reversibility": reversibility, "impact": impact}
