"""Assess an imagined action, under the policy in force and under the draft."""

from decimal import Decimal
from typing import Any, get_args

from django import forms
from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from approvals.admin.policy.fields import PairsField, Suggesting
from approvals.admin.policy.pages import render
from approvals.admin.policy.tools import tool_rows
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy
from approvals.policy.validation import InvalidPolicy
from approvals.policy.vocabulary import Autonomy
from approvals.services import catalog
from approvals.services.actions.assessing import try_call
from approvals.services.drafts import Draft, current_draft


class TryForm(forms.Form):
    tool = forms.CharField(
        max_length=301, widget=Suggesting(catalog.tool_names), help_text="A name, or agent.tool."
    )
    args = PairsField(
        "Argument",
        skip_empty=True,
        label="Arguments",
        help_text='A value is text, a number, true, false, or JSON such as ["a", "b"]. '
        "Put digits in quotes to send them as text.",
    )
    on_behalf_of = forms.CharField(
        required=False, max_length=200, help_text="For rules that name a person."
    )
    autonomy = forms.ChoiceField(
        label="Their autonomy level",
        required=False,
        choices=[("", "None"), *((level, level.title()) for level in get_args(Autonomy))],
    )
    session_spend = forms.DecimalField(
        label="Spent so far",
        required=False,
        min_value=0,
        max_digits=12,
        decimal_places=2,
        help_text="Dollars that the conversation has spent unreviewed.",
    )

    def assess(self, policy: Policy) -> Assessment:
        given = self.cleaned_data
        context = Context(
            autonomy=given["autonomy"] or None, session_spend=given["session_spend"] or Decimal()
        )
        return try_call(
            policy,
            given["tool"],
            given["args"],
            on_behalf_of=given["on_behalf_of"],
            context=context,
        )


@require_http_methods(["GET", "POST"])
def try_action(request: HttpRequest, site: AdminSite) -> HttpResponse:
    draft = current_draft()
    form = TryForm(request.POST or None, initial=_initial(request, draft), label_suffix="")
    results: dict[str, Assessment | None] = {}
    if form.is_valid():
        results[f"Version {draft.active.number}, in force"] = form.assess(draft.active.policy)
        if draft.changes:
            try:
                results["Under the draft"] = form.assess(draft.policy())
            except InvalidPolicy:
                results["Under the draft"] = None
    tools = [row for row in tool_rows(draft) if row.agent]
    return render(site, request, "try", "Try an action", form=form, results=results, tools=tools)


def _initial(request: HttpRequest, draft: Draft) -> dict[str, Any]:
    tool = request.GET.get("tool", "")
    names = [name for row in tool_rows(draft) if row.full_name == tool for name in row.arguments]
    return {"tool": tool, "args": [(name, "") for name in names]}
