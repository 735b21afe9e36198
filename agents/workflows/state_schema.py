"""A workflow's `state_schema` as JSON Schema, for forms and for checking inputs and edits."""

import re
from typing import Any

from agents.sdk.plain_json import to_json
from agents.workflows.document import Document
from agents.workflows.source import Source
from approvals.core.errors import Invalid
from approvals.values.schemas import Schema, schema_errors

START = "__start__"  # as in LangGraph, which commands that run no graph must not wait to import
NEEDED_TO_START = "x-needed-to-start"
_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def json_schema(document: Document, source: Source) -> Schema:
    properties: dict[str, Any] = {}
    for key, written in document.state_schema.items():
        try:
            properties[key] = _property(written.strip().casefold())
        except KeyError:
            cause = f"{written!r} is not a type. Use {', '.join(_JSON_TYPES)} or any."
            raise source.error(("state_schema", key), cause) from None
        if (default := to_json(document.state.get(key))) is not None:
            for cause in schema_errors(properties[key], default, key).values():
                raise source.error(("state", key), f"The default for {key} does not fit: {cause}")
            properties[key]["default"] = default
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    needed = [key for key in properties if key not in document.state and _is_read(key, document)]
    # Not `required`, which would also bind an edit of the state and the input of a later turn.
    return schema | {NEEDED_TO_START: needed} if needed else schema


def _is_read(key: str, document: Document) -> bool:
    """Whether the first node plainly reads this key, and so fails without it."""
    starts = {edge.to for edge in document.edges if edge.origin == START}
    first = [node for node in document.nodes if {node.name} == starts]
    if not (first := first if document.edges else document.nodes):
        return False
    code, name = first[0].run or str(first[0].arguments), re.escape(key)
    reads = rf"""\{{\{{ *state\.{name} *\}}\}}|state\[["']{name}["']\](?! *=[^=])"""
    checks = rf"""["']{name}["'] +(not +)?in +state|\.(get|setdefault)\(["']{name}["']|\{{%"""
    return bool(re.search(reads, code)) and not re.search(checks, code)


def check_input(schema: Schema, input: Any) -> None:
    if errors := schema_errors(schema, input, "input"):
        raise Invalid(errors)


def _property(written: str) -> Schema:
    if optional := re.fullmatch(r"optional\[(.+)]|(.+?) *\| *none", written):
        return {"anyOf": [_property(optional[1] or optional[2]), {"type": "null"}]}
    name = written.partition("[")[0]  # of list[str], only the list is checked
    if name == "any":
        return {}
    return {"type": name if name in _JSON_TYPES.values() else _JSON_TYPES[name]}
