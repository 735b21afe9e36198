"""A call's arguments and a graph's state as people write them, for lists and summaries."""

import re
from typing import Any

from approvals.values.attachments import without_base64
from approvals.values.conversation import conversation_in
from approvals.values.schemas import Schema, without_null
from approvals.values.text import as_text, label, one_line

LONGEST_IN_SUMMARY = 80
_NOT_SET = "Not set"


def label_of(key: str, schema: Schema) -> str:
    """The schema's own title, unless Pydantic only made it from the key, as in `Order Id`."""
    title = schema.get("title")
    if not isinstance(title, str) or title.strip() in ("", key.title().replace("_", " ").strip()):
        return label(key)
    return one_line(title, 80)


def choice_label(value: Any) -> str:
    if isinstance(value, dict) and isinstance(value.get("label"), str):
        return str(value["label"])
    if isinstance(value, bool):
        return "Yes" if value else "No"
    is_name = isinstance(value, str) and re.fullmatch("[a-z_]{3,}", value)  # not a code, such as uk
    return label(value) if is_name else as_text(value)


def plain_number(number: float) -> str:
    """`240.0` is 240. Digits are not grouped, since a number may be an id or a year."""
    return repr(number).removesuffix(".0")


def labelled(values: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Each value under its label, in the same order. Lists and objects stay as they are."""
    properties = schema.get("properties", {})
    parts = {key: without_null(properties.get(key), schema)[0] for key in values}
    labels = {key: label_of(key, parts[key]) for key in values}
    if len(set(labels.values())) < len(labels):  # one value would hide another
        labels = {key: key for key in values}
    return {labels[key]: _written(value, parts[key]) for key, value in values.items()}


def in_a_line(value: Any) -> str:
    if isinstance(value, dict):
        parts = (f"{name}: {_nested(item)}" for name, item in labelled(value, {}).items())
        return ", ".join(parts) or "None"
    if isinstance(value, list):
        return ", ".join(map(_nested, value)) or "None"
    return str(_written(value, {})) or "(empty)"


def summary_of(state: Any) -> dict[str, str]:
    """What tells one paused run from another: the start of each value, and the last message."""
    if not isinstance(state, dict):
        return {}
    summary = {}
    for name, value in labelled(without_base64(state), {}).items():
        if isinstance(value, list) and (said := [m.text for m in conversation_in(value) if m.text]):
            summary["Last message"] = one_line(said[-1], LONGEST_IN_SUMMARY)
        elif value not in ("", [], {}, _NOT_SET):
            summary[name] = one_line(in_a_line(value), LONGEST_IN_SUMMARY)
    return summary


def _nested(value: Any) -> str:
    return f"({in_a_line(value)})" if value and isinstance(value, dict | list) else in_a_line(value)


def _written(value: Any, schema: Schema) -> Any:
    if value is None:
        return _NOT_SET
    if isinstance(value, bool) or (isinstance(value, str) and value in schema.get("enum", ())):
        return choice_label(value)
    return plain_number(value) if isinstance(value, int | float) else value
