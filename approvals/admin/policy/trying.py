"""Assess an imagined action, under the policy in force and under the draft."""

from decimal import Decimal
from functools import cached_property
from typing import Any, get_args

from django import forms
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods
from pydantic.fields import FieldInfo

from approvals.admin.base import render_page
from approvals.admin.policy.fields import PolicyField, Suggesting
from approvals.admin.policy.tools import tool_rows
from approvals.core import catalog
from approvals.core.actions.assessing import try_call
from approvals.core.drafts import current_draft
from approvals.form_fields import PairsField
from approvals.insights.learning import scoring
from approvals.insights.learning.model import Estimate
from approvals.models import Tool
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.validation import InvalidPolicy
from approvals.policy.vocabulary import Amount, Autonomy, Share
from approvals.values.schemas import without_null


class TryForm(forms.Form):
    tool = forms.CharField(
        max_length=301, widget=Suggesting(catalog.tool_names), help_text="A name, or agent.tool."
    )
    args = PairsField(
        "Argument",
        skip_empty=True,
        label="Arguments",
        help_text='A value is text, a number, true, false, or JSON such as ["a", "b"].',
    )
    on_behalf_of = forms.CharField(
        required=False, max_length=200, help_text="For rules that name a person."
    )
    autonomy = forms.ChoiceField(
        label="Their autonomy level",
        required=False,
        choices=[("", "None"), *((level, level.title()) for level in get_args(Autonomy))],
    )
    session_spend = PolicyField(
        FieldInfo.from_annotation(Amount),
        label="Spent so far",
        help_text="What the conversation has spent unreviewed, in the site's currency.",
    )
    learned_risk = PolicyField(
        FieldInfo.from_annotation(Share),
        help_text="From 0 to 1, for rules that read it. Left empty, the model estimates it.",
    )
    second_opinion = PolicyField(
        FieldInfo.from_annotation(Share),
        help_text="From 0 to 1, for rules that read it. No model is asked here.",
    )

    def __init__(self, data: Any, tool: str, policy: Policy) -> None:
        self.known = _find_tool((data or {}).get("tool", tool).strip())
        root = self.known.schema if self.known else {}
        if self.known and not root:
            root = policy.args_schema(Call(self.known.name, {}, self.known.agent)) or {}
        arguments = {
            name: without_null(schema, root)[0]
            for name, schema in root.get("properties", {}).items()
        }
        self.defaults = {name: of["default"] for name, of in arguments.items() if "default" in of}
        initial = {"tool": tool, "args": [(name, "") for name in arguments]}
        super().__init__(data, initial=initial, label_suffix="")
        for name in ("session_spend", "args"):
            self.fields[name].currency = policy.currency  # type: ignore[attr-defined]
        self.fields["args"].types = {  # type: ignore[attr-defined]
            name: schema.get("type") for name, schema in arguments.items()
        }

    def clean_args(self) -> dict[str, Any]:
        return {**self.defaults, **self.cleaned_data["args"]}

    @cached_property
    def estimate(self) -> Estimate | None:
        if not (self.is_valid() and self.known) or self.cleaned_data["learned_risk"] is not None:
            return None
        return scoring.estimate_imagined(self.known, self.cleaned_data["args"])

    def assess(self, policy: Policy) -> Assessment:
        given = self.cleaned_data
        spent = Decimal(str(given["session_spend"] or 0))
        risk = self.estimate.risk if self.estimate else given["learned_risk"]
        opinion = given["second_opinion"]
        return try_call(
            policy,
            given["tool"],
            given["args"],
            on_behalf_of=given["on_behalf_of"],
            context=Context(autonomy=given["autonomy"] or None, session_spend=spent),
            learned_risk=None if risk is None else float(risk),
            second_opinion=None if opinion is None else float(opinion),
        )


@require_http_methods(["GET", "POST"])
def try_action(request: HttpRequest) -> HttpResponse:
    draft = current_draft()
    form = TryForm(request.POST or None, request.GET.get("tool", ""), draft.active.policy)
    results: dict[str, Assessment | None] = {}
    if form.is_valid():
        results[f"Version {draft.active.number}, in force"] = form.assess(draft.active.policy)
        if draft.changes:
            try:
                results["Under the draft"] = form.assess(draft.policy())
            except InvalidPolicy:
                results["Under the draft"] = None
    tools = [row for row in tool_rows(draft) if row.agent]
    return render_page(
        request, "policy/try", "Try an action", form=form, results=results, tools=tools
    )


def _find_tool(name: str) -> Tool | None:
    return next((tool for tool in Tool.objects.all() if name in (tool.name, str(tool))), None)
