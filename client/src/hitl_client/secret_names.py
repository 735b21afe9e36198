"""The names under which a tool takes secrets, for the site to hide wherever they stand."""

from typing import Any

from hitl_client.plain_json import fields_of, is_secret


def in_schema(schema: Any, name: str = "") -> set[str]:
    """Those with `format: password`, as Pydantic's SecretStr has."""
    if isinstance(schema, list):
        return {found for part in schema for found in in_schema(part, name)}
    if not isinstance(schema, dict):
        return set()
    found = {name} - {""} if schema.get("format") == "password" else set()
    for key, part in schema.items():
        named = part.items() if key == "properties" and isinstance(part, dict) else [(name, part)]
        found.update(*(in_schema(inner, inner_name) for inner_name, inner in named))
    return found


def in_value(value: Any, name: str = "") -> set[str]:
    if is_secret(value):
        return {name}
    if (fields := fields_of(value)) is not None:
        return {found for key, item in fields.items() for found in in_value(item, str(key))}
    items = value if isinstance(value, list | tuple | set | frozenset) else ()
    return {found for item in items for found in in_value(item, name)}
