"""The gateway's servers and their tools: accept what they say of themselves, and see changes."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods

from approvals.admin.base import admin_of, render_page
from approvals.admin.policy.tools import ToolRow, tool_rows
from approvals.core import drafts
from approvals.core.errors import Conflict
from approvals.core.policies import active_policy
from approvals.integrations.mcp import definitions
from approvals.models import McpServer, Tool
from approvals.policy import evaluator
from approvals.policy.facts import Call, Declaration
from approvals.policy.validation import InvalidPolicy
from approvals.values.diffs import compare
from approvals.values.text import counted

_OUTCOMES = {"auto": "Runs alone", "quick": "Quick review", "full": "Full review"}


@dataclass(frozen=True)
class Offer:
    """Facts for a tool that the policy does not describe yet."""

    facts: dict[str, str]
    outcome: str
    stamp: str  # names the tool and these facts, so that only what was shown is accepted


@require_http_methods(["GET", "POST"])
def servers(request: HttpRequest) -> HttpResponse:
    draft = drafts.current_draft()
    rows = [(row, _offer(row, draft)) for row in tool_rows(draft) if _is_current(row)]
    if request.method == "POST":
        return _accept(request, draft, rows)
    rows.sort(key=lambda pair: (not pair[0].has_changed, pair[0].name))
    listed = []
    for server in McpServer.objects.all():
        own = [pair for pair in rows if pair[0].agent == server.name]
        listed.append({"server": server, "tools": own, "has_offers": any(o for _, o in own)})
    return render_page(request, "policy/mcp_servers", "MCP servers", servers=listed)


@require_http_methods(["GET", "POST"])
def tool(request: HttpRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(Tool.objects.exclude(definition=None), pk=pk)
    if request.method == "POST":
        try:
            definitions.accept_change(found, request.POST.get("stamp", ""), admin_of(request))
        except Conflict as error:
            messages.error(request, str(error))
            return redirect(request.path)
        messages.success(request, f"The policy applies to {found} as before.")
        return redirect("admin:policy_mcp_servers")
    parts = [(definitions.PARTS[part], value) for part, value in found.definition.items()]
    context: dict[str, Any] = {"tool": found, "parts": parts}
    context["row"] = next(row for row in tool_rows(drafts.current_draft()) if row.listed == found)
    if found.changed_definition:
        context["diff"] = compare(found.seen_definition, found.changed_definition, in_full=True)
        context |= _facts_in_doubt(found)
        context["stamp"] = definitions.stamp_of([found.changed_definition, found.definition])
    return render_page(request, "policy/mcp_tool", f"Tool {found}", **context)


def _is_current(row: ToolRow) -> bool:
    return row.listed is not None and not row.listed.is_gone


def _facts_in_doubt(tool: Tool) -> dict[str, Any]:
    """The policy's facts may have come from annotations that the server has taken back."""
    in_force = active_policy().declaration_for(Call(tool.name, {}, tool.agent))
    before, now = map(definitions.offered_facts, [tool.seen_definition, tool.definition])
    stated = ", ".join(now.values()) or "nothing of its risk"
    return {"in_force": in_force, "annotations_say": stated if now != before else ""}


def _offer(row: ToolRow, draft: drafts.Draft) -> Offer | None:
    facts = definitions.offered_facts(row.listed.definition) if row.listed else {}
    if not (row.is_unknown and facts):
        return None
    call = Call(row.name, {}, row.agent, declared=Declaration.model_validate(facts))
    outcome = _OUTCOMES[evaluator.read(draft.active.policy, call).tier_by_score]
    return Offer(facts, outcome, definitions.stamp_of([row.full_name, facts]))


def _accept(
    request: HttpRequest, draft: drafts.Draft, rows: list[tuple[ToolRow, Offer | None]]
) -> HttpResponse:
    ticked = set(request.POST.getlist("accept"))
    chosen = {f"tools.{r.full_name}": o.facts for r, o in rows if o and o.stamp in ticked}
    wanted = {key: (draft.entries.get(key) or {}) | facts for key, facts in chosen.items()}
    try:
        drafts.edit(admin_of(request), draft.entries, wanted)
    except (Conflict, InvalidPolicy) as error:
        messages.error(request, str(error))
        return redirect(request.path)
    if missed := len(ticked) - len(chosen):
        changed = "changed since you opened this page, and did not go into the draft"
        messages.warning(request, f"{counted(missed, 'tool')} {changed}.")
    elif not chosen:
        messages.warning(request, "Tick the tools whose facts you accept.")
    if chosen:
        saved = f"Saved {counted(len(chosen), 'tool')} to the draft. Publish it to take effect."
        messages.success(request, saved)
    return redirect("admin:policy_draft" if chosen and not missed else request.path)
