"""The names under which a tool takes secrets, for the site to hide wherever they stand."""

from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any, get_args

from hitl_client.edits import hints_of
from hitl_client.plain_json import fields_of, input_names, is_root_model, is_secret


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
    if is_root_model(value):
        return in_value(value.root, name)
    if is_secret(value):
        return {name}
    if (fields := fields_of(value)) is not None:
        declared = set(in_annotations(type(value)))  # type: ignore[arg-type]
        return declared.union(*(in_value(item, str(key)) for key, item in fields.items()))
    items = value if isinstance(value, list | tuple | set | frozenset) else ()
    return {found for item in items for found in in_value(item, name)}


@lru_cache(maxsize=1_000)
def in_annotations(owner: Any) -> frozenset[str]:
    """Of a function or a class, and of the classes that those name."""
    found, seen, left = set(), set(), _annotations(owner)
    while left:
        name, hint = left.pop()
        schema = getattr(hint, "json_schema_extra", None) or getattr(hint, "json_schema", None)
        if hasattr(hint, "get_secret_value") or in_schema(schema, name):
            found.add(name)
        left += [(name, inner) for inner in get_args(hint)]
        if _has_fields(hint) and (name, hint) not in seen:
            seen.add((name, hint))
            is_root = getattr(hint, "__pydantic_root_model__", False)
            left += [(name if is_root else field, inner) for field, inner in _annotations(hint)]
    return frozenset(found)


def _has_fields(hint: Any) -> bool:
    marks = ("model_fields", "__required_keys__")  # a model or a TypedDict
    return isinstance(hint, type) and (is_dataclass(hint) or any(hasattr(hint, m) for m in marks))


def _annotations(owner: Any) -> list[tuple[str, Any]]:
    if not hasattr(owner, "model_fields"):
        return list(hints_of(owner, extras=True).items())
    aliases = input_names(owner)
    return [
        (known_as, part)
        for name, field in owner.model_fields.items()
        for known_as in {name, aliases[name]}
        for part in (field, field.annotation, *field.metadata)
    ]
