"""Form fields whose checks and help come from the policy's own definitions."""

import json
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from django import forms
from django.utils.html import format_html, format_html_join
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from approvals.form_fields import PairsField
from approvals.policy.validation import problems_in
from approvals.values.strict_json import parse_json

NOTHING = "none"


class Suggesting(forms.TextInput):
    """Offers known values, and takes any."""

    def __init__(self, suggestions: Callable[[], Iterable[str]]) -> None:
        super().__init__({"autocomplete": "off"})
        self.suggestions = suggestions

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        box = super().render(name, value, (attrs or {}) | {"list": f"{name}-known"}, renderer)
        options = format_html_join("", '<option value="{}">', ((s,) for s in self.suggestions()))
        return format_html('{}<datalist id="{}-known">{}</datalist>', box, name, options)


class PolicyField(forms.CharField):
    """Cleans to the value that the policy file would hold, or None if left empty."""

    currency = "USD"  # the site's, which its form sets

    def __init__(self, definition: FieldInfo, **options: Any) -> None:
        self.kind: Any = Annotated[definition.annotation, None, *definition.metadata]
        defaults = {"label": definition.title, "help_text": definition.description or ""}
        super().__init__(**{"required": False, **defaults, **options})

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        adapter = TypeAdapter(self.kind)
        try:
            value = self.read(text.replace("\r\n", "\n"))
            checked = adapter.validate_python(value, context={"currency": self.currency})
        except ValidationError as error:
            raise forms.ValidationError([p.cause for p in problems_in(error)]) from None
        return adapter.dump_python(checked, mode="json")

    def read(self, text: str) -> Any:
        return text


class ListField(PolicyField):
    def prepare_value(self, value: Any) -> Any:
        return (", ".join(value) or NOTHING) if isinstance(value, list) else value

    def read(self, text: str) -> Any:
        items = [item for item in text.split(",") if item.strip()]
        return [] if text.casefold() == NOTHING else items


class JsonField(PolicyField):
    widget = forms.Textarea({"rows": 4})

    def prepare_value(self, value: Any) -> Any:
        return json.dumps(value, indent=2, ensure_ascii=False) if isinstance(value, dict) else value

    def read(self, text: str) -> Any:
        try:
            return parse_json(text)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class RatesField(PairsField):
    def __init__(self, definition: FieldInfo, **options: Any) -> None:
        super().__init__("Currency", **options)
        self.adapter: TypeAdapter[Any] = TypeAdapter(definition.annotation or dict)

    def to_python(self, value: Any) -> dict[str, Any]:
        pairs = super().to_python([(code.upper(), rate) for code, rate in value])
        try:
            rates: dict[str, Any] = self.adapter.dump_python(
                self.adapter.validate_python(pairs), mode="json"
            )
        except ValidationError as error:
            raise forms.ValidationError(list(map(str, problems_in(error)))) from None
        return rates
