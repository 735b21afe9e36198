"""Every edit here goes into the draft."""

from typing import Any

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET, require_http_methods

from approvals.admin.base import admin_of
from approvals.admin.policy.draft_form import RowForm
from approvals.admin.policy.pages import render
from approvals.admin.policy.row_forms import AgentForm, RuleForm, ToolForm
from approvals.admin.policy.settings_form import SettingsForm
from approvals.admin.policy.tools import COLUMNS, tool_rows
from approvals.admin.policy.wording import EFFECTS, cap_in_words, effect_of
from approvals.policy.entries import rows_of
from approvals.services import catalog
from approvals.services.drafts import Draft, current_draft

SAVED = "Saved to the draft. It takes effect once it is published."
_form_page = require_http_methods(["GET", "POST"])


@_form_page
def settings(request: HttpRequest, site: AdminSite) -> HttpResponse:
    form = SettingsForm(request.POST or None, current_draft())
    if form.save(admin_of(request)):
        messages.success(request, SAVED)
        return redirect("admin:policy_draft")
    return render(site, request, "form", "Thresholds and limits", form=form)


@require_GET
def tools(request: HttpRequest, site: AdminSite) -> HttpResponse:
    rows = tool_rows(current_draft())
    return render(site, request, "tools", "Tools", rows=rows, columns=COLUMNS)


@require_GET
def rules(request: HttpRequest, site: AdminSite) -> HttpResponse:
    draft = current_draft()
    rows = [
        _listed(draft, "rules", name)
        | {"effect": EFFECTS[effect_of(row)], "cap": "cap" in row and cap_in_words(row["cap"])}
        for name, row in rows_of(draft.entries, "rules").items()
    ]
    return render(site, request, "rules", "Rules", rows=rows)


@require_GET
def agents(request: HttpRequest, site: AdminSite) -> HttpResponse:
    draft = current_draft()
    names = sorted({*catalog.agent_names(), *rows_of(draft.entries, "agents")})
    rows = [_listed(draft, "agents", name) for name in names]
    return render(site, request, "agents", "Agents", rows=rows)


@_form_page
def tool(request: HttpRequest, site: AdminSite) -> HttpResponse:
    return _edit_row(request, site, ToolForm)


@_form_page
def rule(request: HttpRequest, site: AdminSite) -> HttpResponse:
    return _edit_row(request, site, RuleForm)


@_form_page
def agent(request: HttpRequest, site: AdminSite) -> HttpResponse:
    return _edit_row(request, site, AgentForm, template="form")


def _listed(draft: Draft, section: str, name: str) -> dict[str, Any]:
    key = f"{section}.{name}"
    return (draft.entries.get(key) or {}) | {"name": name, "in_draft": key in draft.changes}


def _edit_row(
    request: HttpRequest, site: AdminSite, kind: type[RowForm], template: str = ""
) -> HttpResponse:
    name, draft = request.GET.get("name", ""), current_draft()
    form = kind(request.POST or None, draft, name)
    act = form.remove if "remove" in request.POST else form.save
    if act(admin_of(request)):
        messages.success(request, SAVED)
        return redirect(f"admin:policy_{kind.SECTION}")
    title = f"{kind.NOUN.title()} {name}" if name else f"New {kind.NOUN}"
    return render(
        site, request, template or kind.NOUN, title, form=form, name=name, tools=tool_rows(draft)
    )
