"""Form fields whose checks and help come from the policy's own definitions."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any

from django import forms
from django.utils.html import format_html, format_html_join
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from approvals.policy.validation import problems_in
from approvals.policy.vocabulary import plain_amount
from approvals.values.changes import same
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

    def __init__(self, definition: FieldInfo, **options: Any) -> None:
        self.kind: Any = Annotated[definition.annotation, None, *definition.metadata]
        defaults = {"label": definition.title, "help_text": definition.description or ""}
        super().__init__(**{"required": False, **defaults, **options})

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        adapter = TypeAdapter(self.kind)
        try:
            checked = adapter.validate_python(self.read(text.replace("\r\n", "\n")))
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
        self.types: dict[str, Any] = {}  # the JSON Schema type of each name, where it is known
        super().__init__(widget=PairsWidget(name_label), required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return [(name, _as_typed(item)) for name, item in value.items()]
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
                pairs[name] = _typed_value(text, self.types.get(name))
            except ValueError as error:
                raise forms.ValidationError(f"{name}: {error}") from None
        return pairs


def _typed_value(text: str, kind: Any = None) -> Any:
    if kind == "string" and not text.startswith('"'):
        return text
    if kind in ("number", "integer"):
        text = plain_amount(text)
    try:
        return parse_json(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        if text.startswith(("{", "[", '"')):
            raise
        return text


def _as_typed(value: Any) -> str:
    if isinstance(value, str) and value and value.isprintable():
        with suppress(ValueError):
            if same(_typed_value(value.strip()), value):
                return value
    return json.dumps(value, ensure_ascii=False)
