"""The forms for one tool and one agent."""

from typing import Any, get_args

from django import forms

from approvals.admin.policy.draft_form import RowForm
from approvals.admin.policy.fields import (
    NOTHING,
    JsonField,
    ListField,
    PolicyField,
    Suggesting,
)
from approvals.core import catalog
from approvals.form_fields import PairsField
from approvals.policy.facts import REPLAY_FACTS, Declaration
from approvals.policy.rows import AgentEntry, BreakpointVerdicts, GrantLimits, Rule, ToolEntry
from approvals.policy.vocabulary import Impact

_FACT, _GRANT = Declaration.model_fields, GrantLimits.model_fields


def name_field(help_text: str, widget: forms.Widget | None = None) -> PolicyField:
    return PolicyField(Rule.model_fields["name"], required=True, help_text=help_text, widget=widget)


def _list_field(fact: str) -> ListField:
    advice = f"Separate them with commas. Write {NOTHING} to drop the declared ones."
    if fact == "secret":
        advice = "Separate them with commas. Those that the tool declares stay masked."
    return ListField(_FACT[fact], help_text=f"{_FACT[fact].description} {advice}")


class ToolForm(RowForm):
    SECTION, NOUN = "tools", "tool"
    SECTIONS = [
        ("", "", ["name"]),
        (
            "Risk facts",
            "An empty box keeps what the tool's code declares. Where that says nothing either, "
            "the tool counts as free, irreversible, of limited impact and 90% sure.",
            [fact for fact in _FACT if fact not in REPLAY_FACTS],
        ),
        (
            "When its node runs again",
            "A node runs again from its top after each pause.",
            [*REPLAY_FACTS],
        ),
        ("Spot checks", "", ["spot_check_rate"]),
        (
            "Approve, and don't ask again",
            "With a length of time here, a reviewer can let later calls like an approved one run "
            "alone. That passes no rule, compliance pack or cap.",
            [f"grants_{part}" for part in _GRANT],
        ),
        ("Agents that run elsewhere", "", ["args_schema"]),
    ]

    name = name_field(
        "Its name, for every agent that has it, or agent.tool for one agent's.",
        Suggesting(catalog.tool_names),
    )
    cost = PolicyField(_FACT["cost"])
    currency = PolicyField(_FACT["currency"])
    reversibility = PolicyField(
        _FACT["reversibility"],
        widget=forms.Select(
            choices=[
                ("", "As declared"),
                ("reversible", "Reversible: can be undone"),
                ("partial", "Partial: can be partly undone"),
                ("irreversible", "Irreversible: cannot be undone"),
            ]
        ),
    )
    impact = PolicyField(_FACT["impact"], widget=Suggesting(lambda: get_args(Impact)))
    confidence = PolicyField(_FACT["confidence"])
    tags = _list_field("tags")
    secret = _list_field("secret")
    key = PolicyField(_FACT["key"])
    resumable = PolicyField(
        _FACT["resumable"],
        widget=forms.Select(
            choices=[("", "As declared"), ("True", "Yes, by itself"), ("False", "Ask a person")]
        ),
    )
    spot_check_rate = PolicyField(ToolEntry.model_fields["spot_check_rate"])
    args_schema = JsonField(ToolEntry.model_fields["args_schema"])
    grants_within = PolicyField(_GRANT["within"], label="For at most")
    grants_total = PolicyField(_GRANT["total"], label="Up to")
    grants_per = PolicyField(_GRANT["per"], label="Only for the same")

    def initial_from(self, row: dict[str, Any]) -> dict[str, Any]:
        return row | {f"grants_{part}": value for part, value in row.get("grants", {}).items()}

    def clean(self) -> None:
        if self._grants() and self.cleaned_data.get("grants_within", "") is None:
            self.add_error("grants_within", "Say how long a grant may last.")

    def new_row(self) -> dict[str, Any]:
        names = [*_FACT, "spot_check_rate", "args_schema"]
        return {name: self.cleaned_data[name] for name in names} | {
            "grants": self._grants() or None
        }

    def _grants(self) -> dict[str, Any]:
        given = {part: self.cleaned_data.get(f"grants_{part}") for part in _GRANT}
        return {part: value for part, value in given.items() if value}


class AgentForm(RowForm):
    SECTION, NOUN = "agents", "agent"
    SECTIONS = [
        ("", "", ["name"]),
        (
            "Who may use it",
            "An agent that runs elsewhere needs a list, or its own exemptions and tool facts do "
            "not apply.",
            ["accounts"],
        ),
        (
            "Whose work it is",
            "Admins see every agent's work, and decide it only in their own groups.",
            ["groups"],
        ),
        ("Tools", "", ["policy_decides"]),
        (
            "Second opinion",
            "Changing this starts the evidence for a threshold again.",
            ["procedure"],
        ),
        (
            "Questions",
            'A value is text, a number, true, false, or JSON such as {"approved": true}. '
            "Save to get more empty rows.",
            ["requester_answers", "answers", "node_answers"],
        ),
        (
            "Breakpoints",
            "For a graph that always stops at a node, and reads the verdict from its state.",
            ["approve", "goes_on", "reject", "reason_key"],
        ),
    ]

    name = name_field(
        "As in langgraph.json, or as it calls itself.", Suggesting(catalog.agent_names)
    )
    accounts = ListField(
        AgentEntry.model_fields["accounts"],
        help_text=f"{AgentEntry.model_fields['accounts'].description} Separate them with commas.",
    )
    groups = ListField(
        AgentEntry.model_fields["groups"],
        help_text=f"{AgentEntry.model_fields['groups'].description} Separate them with commas.",
    )
    requester_answers = forms.BooleanField(
        label="The requester answers",
        required=False,
        help_text=AgentEntry.model_fields["requester_answers"].description or "",
    )
    answers = PairsField(
        "Label", label="Answer buttons", help_text=AgentEntry.model_fields["answers"].description
    )
    node_answers = JsonField(
        AgentEntry.model_fields["node_answers"],
        label="Buttons for single nodes",
        help_text="Set on a question's own page. For its node, they come before those above.",
    )
    policy_decides = forms.BooleanField(
        label="The policy decides",
        required=False,
        help_text=AgentEntry.model_fields["policy_decides"].description or "",
    )
    procedure = PolicyField(
        AgentEntry.model_fields["procedure"], widget=forms.Textarea({"rows": 10})
    )
    approve = PairsField("State key", label="On approval, set")
    goes_on = forms.BooleanField(
        label="Go on after a rejection", required=False, help_text="Otherwise it cancels the run."
    )
    reject = PairsField("State key", label="On rejection, set")
    reason_key = PolicyField(BreakpointVerdicts.model_fields["reason_key"])

    def initial_from(self, row: dict[str, Any]) -> dict[str, Any]:
        verdicts: dict[str, Any] = row.get("breakpoint", {})
        return row | verdicts | {"goes_on": "reject" in verdicts}

    def clean(self) -> None:
        given = self.cleaned_data
        if (given.get("reject") or given.get("reason_key")) and not given["goes_on"]:
            self.add_error("goes_on", "Tick this, or empty what a rejection sets below.")

    def new_row(self) -> dict[str, Any]:
        given = self.cleaned_data
        verdicts = {part: given[part] for part in ("approve", "reason_key") if given[part]}
        if given["goes_on"]:
            verdicts["reject"] = given["reject"]
        return {
            "accounts": given["accounts"] or None,
            "groups": given["groups"] or None,
            "requester_answers": given["requester_answers"] or None,
            "answers": given["answers"] or None,
            "node_answers": given["node_answers"] or None,
            "breakpoint": verdicts or None,
            "policy_decides": given["policy_decides"] or None,
            "procedure": given["procedure"] or None,
        }
