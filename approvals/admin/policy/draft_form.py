"""A form that saves into the draft, and neither overwrites a colleague nor loses what was typed."""

import json
from collections.abc import Iterator
from typing import Any

from django import forms
from django.forms import BoundField

from approvals.admin.policy.fields import PolicyField
from approvals.core import drafts, policies
from approvals.models import User
from approvals.policy.entries import Entries, locate
from approvals.policy.validation import InvalidPolicy
from approvals.policy.wording import explain, summary, title_of
from approvals.values.changes import Path


class DraftForm(forms.Form):
    # Headings, each with its introduction and the names of its fields.
    SECTIONS: list[tuple[str, str, list[str]]]

    seen = forms.JSONField(widget=forms.HiddenInput, required=False)

    def __init__(
        self, data: Any, draft: drafts.Draft, seen: Entries, initial: dict[str, Any]
    ) -> None:
        super().__init__(data, initial=initial | {"seen": seen}, label_suffix="")
        self.draft, self.site_currency = draft, draft.entries["currency"]
        self.flags: dict[str, list[str]] = {}
        for name, field in self.fields.items():
            # A box of one line would join an expression's lines, and a // comment would eat one.
            if isinstance(field.widget, forms.TextInput) and "\n" in str(initial.get(name, "")):
                field.widget = forms.Textarea({"rows": 3, "class": "code", "spellcheck": "false"})

    def wanted(self) -> Entries:
        """The entries as the form would have them."""
        raise NotImplementedError

    def field_at(self, key: str, within: Path) -> str | None:
        """The field that edits this place in the policy."""
        raise NotImplementedError

    def sections(self) -> Iterator[tuple[str, str, list[BoundField]]]:
        for heading, introduction, names in self.SECTIONS:
            yield heading, introduction, [self[name] for name in names]

    def full_clean(self) -> None:
        for field in self.fields.values():
            if isinstance(field, PolicyField):
                field.currency = self.site_currency
        super().full_clean()

    def flag(self, draft: drafts.Draft) -> bool:
        """Put the draft's warnings beside their fields. Returns whether this form has any."""
        try:
            warnings = policies.warnings_for(draft.policy())
        except InvalidPolicy:
            return False  # the draft's page says what is wrong
        for warning in warnings:
            if name := self.field_at(*locate(warning.path, draft.entries)):
                self.flags.setdefault(name, []).append(warning.cause)
        for name, flags in self.flags.items():
            self[name].flags = flags  # type: ignore[attr-defined]
        return bool(self.flags)

    def clean_seen(self) -> Entries:
        seen = self.cleaned_data["seen"]
        return seen if isinstance(seen, dict) else {}

    def save(self, user: User, wanted: Entries | None = None) -> bool:
        """False if the form must be shown again, with its errors."""
        if not self.is_valid() and wanted is None:
            return False
        seen = self.cleaned_data.get("seen", {})
        try:
            drafts.edit(user, seen, self.wanted() if wanted is None else wanted)
        except drafts.Clash as clash:
            self._show_clash(clash, seen)
        except drafts.InvalidEdit as invalid:
            for problem in invalid.problems:
                field = self.field_at(*locate(problem.path, invalid.entries))
                self.add_error(
                    field, problem.cause if field else explain([problem], invalid.entries)
                )
        else:
            return True
        return False

    def _show_clash(self, clash: drafts.Clash, seen: Entries) -> None:
        theirs = {key: clash.draft.entries.get(key) for key in clash.keys}
        for key, value in theirs.items():
            who, what = clash.draft.author_of(key), title_of(key)
            change = (
                f"removed “{what}”"
                if value is None
                else f"set “{what}” to {summary(value, self.site_currency)}"
            )
            self.add_error(
                None,
                f"While you were editing, {who} {change}. "
                "Send the form again to replace that, or leave the page to keep it.",
            )
        # Now that these have been shown, a second try may replace them.
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["seen"] = json.dumps({**seen, **theirs})


class RowForm(DraftForm):
    """For one tool, rule or agent. A row is changed as a whole."""

    SECTION: str
    NOUN: str

    def __init__(self, data: Any, draft: drafts.Draft, name: str) -> None:
        self.entry = f"{self.SECTION}.{name}"
        self.row = draft.entries.get(self.entry)
        initial = {"name": name} | self.initial_from(self.row or {})
        super().__init__(data, draft, {self.entry: self.row}, initial)

    def initial_from(self, row: dict[str, Any]) -> dict[str, Any]:
        return row

    def new_row(self) -> dict[str, Any]:
        raise NotImplementedError

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        key = f"{self.SECTION}.{name}"
        if key != self.entry and self.draft.entries.get(key) is not None:
            raise forms.ValidationError(f"The policy already has a {self.NOUN} with this name.")
        return name

    def wanted(self) -> Entries:
        row = {part: value for part, value in self.new_row().items() if value is not None}
        return {self.entry: None, f"{self.SECTION}.{self.cleaned_data['name']}": row}

    def field_at(self, key: str, within: Path) -> str | None:
        own = f"{self.SECTION}.{self.cleaned_data.get('name')}" if self.is_bound else self.entry
        if key != own:
            return None
        name = "_".join(map(str, within[:2]))
        return name if name in self.fields else None

    def remove(self, user: User) -> bool:
        return self.save(user, {self.entry: None})
