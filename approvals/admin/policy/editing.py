"""Every edit here goes into the draft."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods

from approvals.admin.base import admin_of, render_page
from approvals.admin.policy.draft_form import RowForm
from approvals.admin.policy.row_forms import AgentForm, ToolForm
from approvals.admin.policy.rule_form import RuleForm
from approvals.admin.policy.rule_reading import reading_of
from approvals.admin.policy.settings_form import SecondOpinionForm, SettingsForm
from approvals.admin.policy.tools import COLUMNS, tool_rows
from approvals.core import catalog
from approvals.core.drafts import Draft, current_draft
from approvals.core.policies import active_policy
from approvals.insights.second_opinion import usage
from approvals.policy.entries import rows_of
from approvals.policy.wording import sentence_of

SAVED = "Saved to the draft. It takes effect once it is published."
FLAGGED = "Saved to the draft, but it may not do what you mean. See what is marked below."

_form_page = require_http_methods(["GET", "POST"])


@_form_page
def settings(request: HttpRequest) -> HttpResponse:
    return _edit_settings(request, SettingsForm, "form", "Thresholds and limits")


@_form_page
def second_opinion(request: HttpRequest) -> HttpResponse:
    context = {"usage": usage.recent(), "in_force": active_policy().second_opinion}
    return _edit_settings(request, SecondOpinionForm, "second_opinion", "Second opinion", **context)


def _edit_settings(
    request: HttpRequest, kind: type[SettingsForm], template: str, title: str, **context: Any
) -> HttpResponse:
    form = kind(request.POST or None, current_draft())
    if form.save(admin_of(request)):
        messages.success(request, SAVED)
        return redirect("admin:policy_draft")
    if not form.is_bound:
        form.flag(form.draft)
    return render_page(request, f"policy/{template}", title, form=form, **context)


@require_GET
def tools(request: HttpRequest) -> HttpResponse:
    rows = tool_rows(current_draft())
    return render_page(request, "policy/tools", "Tools", rows=rows, columns=COLUMNS)


@require_GET
def rules(request: HttpRequest) -> HttpResponse:
    draft = current_draft()
    rows = [
        _listed(draft, "rules", name) | {"sentence": sentence_of(row, draft.entries["currency"])}
        for name, row in rows_of(draft.entries, "rules").items()
    ]
    return render_page(request, "policy/rules", "Rules", rows=rows)


@require_GET
def agents(request: HttpRequest) -> HttpResponse:
    draft = current_draft()
    names = sorted({*catalog.agent_names(), *rows_of(draft.entries, "agents")})
    rows = [_listed(draft, "agents", name) for name in names]
    return render_page(request, "policy/agents", "Agents", rows=rows)


@_form_page
def tool(request: HttpRequest) -> HttpResponse:
    return _edit_row(request, ToolForm)


@_form_page
def rule(request: HttpRequest) -> HttpResponse:
    if "preview" not in request.POST:
        if not request.POST and (advised := request.GET.get("exempt")):
            form = RuleForm(None, current_draft(), "", exempt=advised)
            return _row_page(request, form, "", "rule", reading=reading_of(form))
        return _edit_row(request, RuleForm)
    name = request.GET.get("name", "")
    form = RuleForm(request.POST, current_draft(), name)
    context = {"reading": reading_of(form), "form": form, "is_preview": True}
    if "HX-Request" in request.headers:
        return TemplateResponse(request, "admin/policy/rule_update.html", context)
    return _row_page(request, form, name, "rule", **context)


@_form_page
def agent(request: HttpRequest) -> HttpResponse:
    return _edit_row(request, AgentForm, template="form")


def _listed(draft: Draft, section: str, name: str) -> dict[str, Any]:
    key = f"{section}.{name}"
    return (draft.entries.get(key) or {}) | {"name": name, "in_draft": key in draft.changes}


def _edit_row(request: HttpRequest, kind: type[RowForm], template: str = "") -> HttpResponse:
    name, draft = request.GET.get("name", ""), current_draft()
    form = kind(request.POST or None, draft, name)
    if "remove" in request.POST and form.remove(admin_of(request)):
        messages.success(request, SAVED)
        return redirect(f"admin:policy_{kind.SECTION}")
    if "remove" not in request.POST and form.save(admin_of(request)):
        if not form.flag(current_draft()):
            messages.success(request, SAVED)
            return redirect(f"admin:policy_{kind.SECTION}")
        messages.warning(request, FLAGGED)
        query = {"name": form.cleaned_data["name"]}
        return redirect(reverse(f"admin:policy_{kind.NOUN}", query=query))
    if not form.is_bound:
        form.flag(draft)
    reading = reading_of(form) if isinstance(form, RuleForm) else None
    return _row_page(request, form, name, template or kind.NOUN, reading=reading)


def _row_page(
    request: HttpRequest, row: RowForm, name: str, template: str, **context: Any
) -> HttpResponse:
    title = f"{row.NOUN.title()} {name}" if name else f"New {row.NOUN}"
    context |= {"form": row, "name": name, "tools": tool_rows(row.draft)}
    return render_page(request, f"policy/{template}", title, **context)
