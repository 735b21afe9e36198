"""The forms in which an admin says, on a review's page, how its agent is to be answered."""

from typing import Any

from django import forms

from approvals.core import policy_changes
from approvals.core.reviews.state_edits import state_schema_of
from approvals.form_fields import PairsField, as_typed, typed_value
from approvals.models import Review, ReviewKind, User
from approvals.policy.validation import InvalidPolicy
from approvals.values.schemas import schema_errors, without_null
from approvals.values.text import label


class _SettingsForm(forms.Form):
    def __init__(self, review: Review, user: User, posted: Any) -> None:
        super().__init__(posted)
        self.review, self.user = review, user

    def changes_to(self, entry: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def publish(self) -> bool:
        """False if the form has errors to show."""
        if not self.is_valid():
            return False
        comment = f"Set on the page of a {self.review.kind} of {self.review.agent}"
        try:
            self.submitted = policy_changes.change_entry(
                "agents", self.review.agent, self.changes_to, self.user, comment
            )
        except InvalidPolicy as invalid:
            self.add_error(None, str(invalid))
        return not self.errors


class ButtonsForm(_SettingsForm):
    buttons = PairsField("Label", label="Buttons")

    def __init__(self, review: Review, user: User, posted: Any) -> None:
        super().__init__(review, user, posted)
        self.initial["buttons"], self.is_needed = review.buttons, not review.buttons

    def clean_buttons(self) -> Any:
        for name, value in self.cleaned_data["buttons"].items():
            if problems := self.review.problem_with(value):
                raise forms.ValidationError(f"{name}: {' '.join(problems.values())}")
        return self.cleaned_data["buttons"]

    def changes_to(self, entry: dict[str, Any]) -> dict[str, Any]:
        by_node = entry.get("node_answers", {}) | {self.review.node: self.cleaned_data["buttons"]}
        return {"node_answers": {node: buttons for node, buttons in by_node.items() if buttons}}


class VerdictsForm(_SettingsForm):
    key = forms.CharField(label="The key that holds the verdict")
    approve = forms.CharField(label="Its value on approval", help_text="Such as approved, or true.")
    reject = forms.CharField(
        label="Its value on rejection",
        required=False,
        help_text="Left empty, a rejection stops the run.",
    )
    reason_key = forms.CharField(label="The key for a rejection's reason", required=False)

    def __init__(self, review: Review, user: User, posted: Any) -> None:
        super().__init__(review, user, posted)
        self.schema, now = state_schema_of(review), review.state_on_verdict or {}
        self.is_needed = bool(review.problem or review.pending) and not now
        self.shown_key = next(iter(now.get("approve") or now.get("reject") or ()), "")
        self.initial = {"key": self.shown_key, "reason_key": now.get("reason_key")}
        for verdict in ("approve", "reject"):
            if self.shown_key in (now.get(verdict) or {}):
                self.initial[verdict] = as_typed(now[verdict][self.shown_key])
        if keys := [(key, key) for key in self.schema.get("properties", ())]:
            for name, empty in (("key", "Choose a key"), ("reason_key", "None")):
                field = self.fields[name]
                self.fields[name] = forms.ChoiceField(
                    label=field.label, required=field.required, choices=[("", empty), *keys]
                )

    def clean(self) -> None:
        given, key = self.cleaned_data, self.cleaned_data.get("key")
        if given.get("reason_key") and not given.get("reject"):
            self.add_error("reject", "A run that a rejection stops has no use for the reason.")
        if key and given.get("reason_key") == key:
            self.add_error("reason_key", "The reason would overwrite the verdict.")
        self.values = {}
        for verdict in ("approve", "reject") if key else ():
            if text := given.get(verdict):
                try:
                    self.values[verdict] = {key: self._value_for(str(key), text)}
                except ValueError as error:
                    self.add_error(verdict, str(error))
        if "reject" in self.values and self.values["reject"] == self.values.get("approve"):
            self.add_error("reject", "The agent could not tell this from an approval.")

    def changes_to(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Other keys, which only admin's own page can set, stay."""
        before = entry.get("breakpoint") or {}
        verdicts: dict[str, Any] = {"reason_key": self.cleaned_data["reason_key"] or None}
        for verdict, value in self.values.items():
            others = {k: v for k, v in (before.get(verdict) or {}).items() if k != self.shown_key}
            verdicts[verdict] = value | others | value
        return {"breakpoint": verdicts}

    def _value_for(self, key: str, text: str) -> Any:
        declared = self.schema.get("properties", {}).get(key, {})
        value = typed_value(text, without_null(declared, self.schema)[0].get("type"))
        if errors := schema_errors(self.schema, {key: value}, "state"):
            raise ValueError(f"{label(key)}: {' '.join(errors.values())}")
        return value


def settings_form_for(review: Review, user: User, posted: Any = None) -> _SettingsForm | None:
    if not (user.is_staff and review.is_open):
        return None
    if review.is_plain_question and review.node:
        return ButtonsForm(review, user, posted)
    if review.kind == ReviewKind.BREAKPOINT and not review.in_subgraph:
        form = VerdictsForm(review, user, posted)
        return (
            form
            if form.schema.get("properties") or form.schema.get("additionalProperties")
            else None
        )
    return None
