"""The forms for one tool, one rule and one agent."""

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
from approvals.admin.policy.settings_form import group_names
from approvals.admin.policy.wording import EFFECTS, effect_of
from approvals.form_fields import PairsField
from approvals.policy.document import AgentEntry, BreakpointVerdicts, Cap, Rule, ToolEntry
from approvals.policy.facts import REPLAY_FACTS, Declaration
from approvals.policy.vocabulary import Impact
from approvals.services import catalog
from approvals.values.changes import Path

_FACT, _RULE, _CAP = Declaration.model_fields, Rule.model_fields, Cap.model_fields
_CAP_PARTS = [f"cap_{part}" for part in _CAP]


def _name_field(help_text: str, widget: forms.Widget | None = None) -> PolicyField:
    return PolicyField(_RULE["name"], required=True, help_text=help_text, widget=widget)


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
        ("Edits", "", ["args_schema"]),
    ]

    name = _name_field(
        "Its name, for every agent that has it, or agent.tool for one agent's.",
        Suggesting(catalog.tool_names),
    )
    cost = PolicyField(_FACT["cost"])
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
    key = PolicyField(_FACT["key"])  # type: ignore[assignment]  # Django moves it into `fields`
    resumable = PolicyField(
        _FACT["resumable"],
        widget=forms.Select(
            choices=[("", "As declared"), ("True", "Yes, by itself"), ("False", "Ask a person")]
        ),
    )
    spot_check_rate = PolicyField(ToolEntry.model_fields["spot_check_rate"])
    args_schema = JsonField(ToolEntry.model_fields["args_schema"])

    def new_row(self) -> dict[str, Any]:
        return (self.row or {}) | {
            fact: self.cleaned_data[fact] for fact in [*_FACT, "spot_check_rate", "args_schema"]
        }


class RuleForm(RowForm):
    SECTION, NOUN = "rules", "rule"
    SECTIONS = [
        ("", "", ["name", "when", "effect"]),
        (
            "Who decides",
            "For a rule that asks for a review.",
            ["approvals", "group", "independent"],
        ),
        (
            "Cap",
            "An exemption that covers money needs one, so that many small amounts cannot add up "
            "to a large one.",
            _CAP_PARTS,
        ),
    ]

    name = _name_field("Reviewers see it. Under a new name, its cap starts again and it goes last.")
    when = PolicyField(
        _RULE["when"],
        required=True,
        widget=forms.Textarea({"rows": 3, "class": "code", "spellcheck": "false"}),
    )
    effect = forms.ChoiceField(label="Then", choices=EFFECTS, widget=forms.RadioSelect)
    approvals = PolicyField(_RULE["approvals"])
    group = PolicyField(_RULE["group"], widget=Suggesting(group_names))
    independent = forms.BooleanField(
        label="Needs someone else", required=False, help_text=_RULE["independent"].description or ""
    )
    cap_per = PolicyField(_CAP["per"], label="For each")
    cap_total = PolicyField(_CAP["total"], label="At most")
    cap_within = PolicyField(_CAP["within"], label="Within")

    def initial_from(self, row: dict[str, Any]) -> dict[str, Any]:
        cap = {f"cap_{part}": value for part, value in row.get("cap", {}).items()}
        return {"approvals": 1, "effect": effect_of(row) if row else "full"} | row | cap

    def clean(self) -> None:
        if any(self.cleaned_data.get(part) is not None for part in _CAP_PARTS):
            for part in _CAP_PARTS:
                if self.cleaned_data.get(part, "") is None:
                    self.add_error(part, "A cap needs all three of its boxes.")

    def new_row(self) -> dict[str, Any]:
        given = self.cleaned_data
        exempt, _, tier = given["effect"].rpartition("-")
        cap = {part: given[f"cap_{part}"] for part in _CAP}
        return {
            "when": given["when"],
            "then": tier,
            "exempt": bool(exempt) or None,
            "cap": cap if cap["per"] else None,
            "approvals": None if given["approvals"] == 1 else given["approvals"],
            "group": given["group"],
            "independent": given["independent"] or None,
        }

    def field_at(self, key: str, within: Path) -> str | None:
        stand_ins: dict[Path, Path] = {(): ("effect",), ("cap",): ("cap_per",)}
        return super().field_at(key, stand_ins.get(within, within))


class AgentForm(RowForm):
    SECTION, NOUN = "agents", "agent"
    SECTIONS = [
        ("", "", ["name"]),
        ("Tools", "", ["policy_decides"]),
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

    name = _name_field("As in langgraph.json.", Suggesting(catalog.agent_names))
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
            "requester_answers": given["requester_answers"] or None,
            "answers": given["answers"] or None,
            "node_answers": given["node_answers"] or None,
            "breakpoint": verdicts or None,
            "policy_decides": given["policy_decides"] or None,
        }
