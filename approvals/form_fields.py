"""Passwords, names and JSON values as people type them, for admin and for the pages."""

import json
from contextlib import suppress
from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join

from approvals.policy.vocabulary import plain_amount
from approvals.values.changes import same
from approvals.values.strict_json import parse_json


def password_field(label: str, autocomplete: str = "new-password", **options: Any) -> forms.Field:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, **options)


class PairsWidget(forms.Widget):
    use_fieldset = True
    SPARE_ROWS = 2

    def __init__(self, name_label: str) -> None:
        super().__init__()
        self.name_label = name_label

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[tuple[str, str]]:
        pairs = zip(data.getlist(f"{name}-name"), data.getlist(f"{name}-value"), strict=False)
        return [(key.strip(), text.strip()) for key, text in pairs if (key + text).strip()]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        rows = format_html_join(
            "",
            '<div class="pair"><input type="text" name="{0}-name" value="{2}" aria-label="{1}" '
            'placeholder="{1}"> <input type="text" name="{0}-value" value="{3}" '
            'aria-label="Value" placeholder="Value"></div>',
            ((name, self.name_label, *pair) for pair in [*value, *[("", "")] * self.SPARE_ROWS]),
        )
        return format_html("<div>{}</div>", rows)


class PairsField(forms.Field):
    """Names and values, a row each. A value is JSON if it reads as JSON, and otherwise text."""

    def __init__(self, name_label: str, skip_empty: bool = False, **options: Any) -> None:
        self.skip_empty = skip_empty
        self.currency = "USD"
        self.types: dict[str, Any] = {}  # the JSON Schema type of each name, where it is known
        super().__init__(widget=PairsWidget(name_label), required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return [(name, as_typed(item)) for name, item in value.items()]
        return value or []

    def to_python(self, value: Any) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for name, text in value:
            if self.skip_empty and not text:
                continue
            if not name or not text:
                raise forms.ValidationError(f"The row with {name or text} needs both boxes filled.")
            if name in pairs:
                raise forms.ValidationError(f"{name} is there twice.")
            try:
                pairs[name] = typed_value(text, self.types.get(name), self.currency)
            except ValueError as error:
                raise forms.ValidationError(f"{name}: {error}") from None
        return pairs


def typed_value(text: str, kind: Any = None, currency: str = "USD") -> Any:
    if kind == "string" and not text.startswith('"'):
        return text
    if kind in ("number", "integer"):
        text = plain_amount(text, currency)
    try:
        return parse_json(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        if text.startswith(("{", "[", '"')):
            raise
        return text


def as_typed(value: Any) -> str:
    if isinstance(value, str) and value and value.isprintable():
        with suppress(ValueError):
            if same(typed_value(value.strip()), value):
                return value
    return json.dumps(value, ensure_ascii=False)
