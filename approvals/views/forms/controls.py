"""One value as the text of a form control, and back."""

import json
import math
import re
from datetime import date
from typing import Any, Literal
from unicodedata import category

from approvals.values.money import signs_of
from approvals.values.schemas import Schema
from approvals.values.secrets import MASK, RAISED_DIGITS
from approvals.values.strict_json import parse_json
from approvals.values.text import as_text, storable
from approvals.values.wording import choice_label, plain_number

Control = Literal["line", "text", "number", "date", "choice", "json", "object", "list", "folded"]

ABSENT: Any = object()  # the key is left out, which is not the same as null
LONGEST_LINE = 80
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_JSON_TYPES |= {dict: "object", list: "array"}
_PROSE = re.compile(r"(?:.*_)?(?:body|text|content|message|description|notes?|draft|request)")
_NUMBER = re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:e[+-]?\d+)?", re.ASCII)


def control_for(key: str, schema: Schema, value: Any) -> Control:
    is_masked = isinstance(value, str) and value.rstrip(RAISED_DIGITS) == MASK
    held = None if is_masked else _JSON_TYPES.get(type(value))
    declared = "number" if schema.get("type") == "integer" else schema.get("type")
    kind = declared or held
    if "enum" in schema or "const" in schema:
        return "choice"
    if isinstance(kind, list) or "anyOf" in schema or "oneOf" in schema or held not in (None, kind):
        return "json"
    if kind == "string" or (kind is None and is_masked):
        return _control_for_string(key, schema, value if isinstance(value, str) else "")
    controls: dict[Any, Control] = {"boolean": "choice", "number": "number"}
    if not is_masked:
        controls |= {"object": "object", "array": "list"}
    return controls.get(kind, "json")


def _control_for_string(key: str, schema: Schema, value: str) -> Control:
    if schema.get("format") == "date" and _fits_a_date_picker(value):
        return "date"
    is_long = len(value) > LONGEST_LINE or "\n" in value or "\r" in value
    return "text" if is_long or "contentMediaType" in schema or _PROSE.fullmatch(key) else "line"


def _fits_a_date_picker(value: str) -> bool:
    """A browser would empty it of anything else, which would count as an edit."""
    try:
        return not value or date.fromisoformat(value).isoformat() == value
    except ValueError:
        return False


def options_for(schema: Schema, value: Any, *, may_be_empty: bool) -> list[tuple[str, str]]:
    values = [schema["const"]] if "const" in schema else schema.get("enum", [True, False])
    has_value = value is not ABSENT and value is not None
    options = {json.dumps(v): choice_label(v) for v in [*values, *[value] * has_value]}
    options.pop("null", None)
    return [("", "Not set")] * (may_be_empty or not has_value) + list(options.items())


def to_text(control: Control, value: Any) -> str:
    if value is ABSENT or (value is None and control != "json"):
        return ""
    if control == "choice":
        return json.dumps(value)
    if control == "number" and isinstance(value, float):
        return plain_number(value)
    text = json.dumps(value, indent=2, ensure_ascii=False) if control == "json" else as_text(value)
    return unix_lines(storable(text))


def from_text(control: Control, text: str, currency: str = "USD") -> Any:
    """Raises ValueError with a message fit to show. A number may bear only this currency's sign."""
    if control in ("json", "choice"):
        return parse_json(text.strip().removeprefix("\ufeff"))
    if control == "number":
        return _number(text, currency)
    return text if control == "text" else text.strip()


def _number(text: str, currency: str) -> Any:
    signs = "|".join(re.escape(sign.lower()) for sign in signs_of(currency)) if currency else ""
    digits = re.sub(rf"^([+-]?)(?:{signs})\s*", r"\1", text.strip().lower())
    if any(category(character) == "Sc" for character in digits):
        hint = f"Amounts here are in {currency}. " if currency else ""
        raise ValueError(f"{hint}Write a number with no currency sign.")
    if not _NUMBER.fullmatch(digits) or not re.match(r"[+-]?\.?\d", digits):
        raise ValueError("Write a number, such as 1200.50, with a point before the decimals.")
    digits = digits.replace(",", "")
    if not math.isfinite(float(digits)):
        raise ValueError("This number is too large.")
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)


def unix_lines(text: str) -> str:
    """Browsers send every line break as CRLF."""
    return re.sub(r"\r\n?", "\n", text)
