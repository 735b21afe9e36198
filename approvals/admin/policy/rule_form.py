"""The form for one rule. Its condition is either built from choices, or written as CEL."""

from functools import cached_property
from typing import Any

from django import forms

from approvals.admin.policy.draft_form import RowForm
from approvals.admin.policy.fields import PolicyField, Suggesting
from approvals.admin.policy.row_forms import name_field
from approvals.admin.policy.rule_builder import Builder
from approvals.admin.policy.settings_form import group_names
from approvals.core.drafts import Draft
from approvals.policy.cel.syntax import texts_compared_with
from approvals.policy.conditions import Conditions, conditions_in
from approvals.policy.document import Policy
from approvals.policy.entries import document_of
from approvals.policy.rows import Cap, Rule
from approvals.policy.vocabulary import STORED
from approvals.policy.wording import EFFECTS, effect_of, period_in_words
from approvals.values.changes import Path

_RULE, _CAP = Rule.model_fields, Cap.model_fields
_CAP_PARTS = [f"cap_{part}" for part in _CAP]


class RuleForm(RowForm):
    SECTION, NOUN = "rules", "rule"
    SECTIONS = [
        ("Then", "", ["effect"]),
        (
            "Cap",
            "An exemption that covers money needs one, so that many small amounts cannot add up "
            "to a large one. It counts every matching call that has run alone.",
            _CAP_PARTS,
        ),
        (
            "Who decides",
            "For a rule that asks for a review.",
            ["approvals", "group", "independent"],
        ),
    ]

    name = name_field("Reviewers see it.")
    when = PolicyField(
        _RULE["when"],
        label="The condition, in CEL",
        required=True,
        error_messages={"required": "Choose a tool or a test, or write an expression."},
        widget=forms.Textarea({"rows": 3, "class": "code", "spellcheck": "false"}),
    )
    effect = forms.ChoiceField(label="What happens", choices=EFFECTS, widget=forms.RadioSelect)
    approvals = PolicyField(_RULE["approvals"])
    group = PolicyField(_RULE["group"], widget=Suggesting(group_names))
    independent = forms.BooleanField(
        label="Needs someone else", required=False, help_text=_RULE["independent"].description or ""
    )
    cap_per = PolicyField(_CAP["per"], label="For each", help_text="", widget=forms.Select)
    cap_total = PolicyField(_CAP["total"], label="At most")
    cap_within = PolicyField(_CAP["within"], label="Within")
    other_per = PolicyField(
        _CAP["per"],
        label="Count its cap by",
        help_text="In place of “For each”, such as [args.customer_id, args.reason].",
    )

    def __init__(self, data: Any, draft: Draft, name: str, exempt: str = "") -> None:
        """`exempt` is a condition with which a new exemption starts."""
        super().__init__(data and data.copy(), draft, name)
        self.advised: dict[str, Any] = {}
        if exempt:
            self.advised = {"when": exempt, "then": "auto", "exempt": True}
            self.initial.update(self.initial_from(self.advised))
        self.builder = self._builder()
        per = self["cap_per"].value() or ""
        counters = (self.builder or Builder.showing(self.policy, self._tool_alone())).counters
        self.counters = {"": "No cap", **counters} | ({per: counters.get(per, per)} if per else {})
        self.fields["cap_per"].widget.choices = list(self.counters.items())

    @cached_property
    def policy(self) -> Policy:
        """The draft without its rules, which may have problems of their own."""
        entries = {k: v for k, v in self.draft.entries.items() if not k.startswith("rules.")}
        return Policy.model_validate(document_of(entries), context=STORED)

    @property
    def source(self) -> str:
        return str(self["when"].value() or "").replace("\r\n", "\n").strip()

    def _tool_alone(self) -> Conditions:
        return Conditions(tool=min(texts_compared_with(self.source, "tool"), default=""))

    def _builder(self) -> Builder | None:
        """Whichever the admin has changed, the choices or the expression, sets the other."""
        shown = self.data.get("shown", "").replace("\r\n", "\n").strip()
        given = conditions_in(self.source) if self.source else Conditions()
        self.is_typed = self.is_bound and (self.source != shown or "target" not in self.data)
        self.is_rebuilt = False
        if self.is_typed or not self.is_bound:
            return Builder.showing(self.policy, given) if given else None
        builder = Builder.posted(self.policy, self.data, given)  # type: ignore[arg-type]
        if builder.conditions != given:  # otherwise it stays as it was written
            self.data["when"], self.is_rebuilt = builder.conditions.to_cel(), True  # type: ignore[index]
        return builder

    def initial_from(self, row: dict[str, Any]) -> dict[str, Any]:
        cap = {f"cap_{part}": value for part, value in row.get("cap", {}).items()}
        if cap:
            cap["cap_within"] = period_in_words(cap["cap_within"])
        return {"approvals": 1, "effect": effect_of(row) if row else "full"} | row | cap

    def clean(self) -> None:
        given = self.cleaned_data
        if self.builder and self.builder.has_errors and not self.is_typed:
            self.errors.pop("when", None)
            self.add_error(None, "A test is not complete.")
        if given.get("other_per"):
            given["cap_per"] = given["other_per"]
        if any(given.get(part) is not None for part in _CAP_PARTS):
            for part in _CAP_PARTS:
                if given.get(part, "") is None:
                    self.add_error(part, "A cap needs all three of its boxes.")

    def new_row(self) -> dict[str, Any]:
        """As far as its fields are valid."""
        given = self.cleaned_data
        exempt, _, tier = given.get("effect", "full").rpartition("-")
        cap = {part: given.get(f"cap_{part}") for part in _CAP}
        return {
            "when": given["when"],
            "then": tier,
            "exempt": bool(exempt) or None,
            "cap": None if None in cap.values() else cap,
            "approvals": None if given.get("approvals") == 1 else given.get("approvals"),
            "group": given.get("group"),
            "independent": given["independent"] or None,
        }

    def field_at(self, key: str, within: Path) -> str | None:
        stand_ins: dict[Path, Path] = {(): ("effect",), ("cap",): ("cap_per",)}
        return super().field_at(key, stand_ins.get(within, within))
