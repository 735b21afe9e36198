"""Choose the validator for a schema, by the draft of JSON Schema that it names.

Many schemas name none, or not the one they are written in. So an older form that can mean only one
thing, such as a list of `items`, is understood under every draft.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache
from typing import Any

import jsonschema
from jsonschema import Draft7Validator, Draft202012Validator, ValidationError
from jsonschema.validators import extend

Errors = Iterator[ValidationError]

_DRAFTS = {
    "draft-03": jsonschema.Draft3Validator,
    "draft-04": jsonschema.Draft4Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-07": Draft7Validator,
    "draft/2019-09": jsonschema.Draft201909Validator,
    "draft/2020-12": Draft202012Validator,
}
EXCLUSIVE = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_LATEST, _DRAFT_7 = Draft202012Validator.VALIDATORS, Draft7Validator.VALIDATORS


def drafts_that_may_accept(schema: dict[str, Any]) -> list[Any]:
    """The latest is always among them, since stored policies were checked against it."""
    if named := _named_in(schema):
        return [named, Draft202012Validator]
    return [Draft202012Validator, Draft7Validator, jsonschema.Draft4Validator]


def validators_for(schema: dict[str, Any]) -> list[Any]:
    """In the order to try. The latest draft cannot follow a `$ref` into a list of `items`."""
    named = _named_in(schema)
    return [_extended(named)] if named else [_extended(None), _extended(Draft7Validator)]


def _named_in(schema: dict[str, Any]) -> Any:
    """Not `validator_for`, which misses an address that has https for http."""
    return next((_DRAFTS[name] for name in _DRAFTS if name in str(schema.get("$schema"))), None)


@cache
def _extended(named: Any) -> Any:
    draft = named or Draft202012Validator
    own = draft.VALIDATORS

    def items(validator: Any, parts: Any, *rest: Any) -> Any:
        is_by_place = isinstance(parts, list)
        return (_DRAFT_7 if is_by_place else own)["items"](validator, parts, *rest)

    keywords = {
        "items": items,
        "additionalItems": _additional_items,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        **{bound: _bound(bound) for bound in EXCLUSIVE},
        **{bound: _unless_a_flag(bound) for bound in EXCLUSIVE.values()},
    }
    if "required" in own:  # which is all but draft 3
        keywords |= {"required": _unless_a_flag("required"), "properties": _properties}
    else:
        keywords["divisibleBy"] = _multiple_of
    if named is None:
        keywords["dependencies"] = _DRAFT_7["dependencies"]
    return extend(draft, keywords)  # type: ignore[no-untyped-call]


def _additional_items(validator: Any, part: Any, value: Any, schema: Any) -> Errors:
    if isinstance(schema.get("items"), list):
        yield from _DRAFT_7["additionalItems"](validator, part, value, schema)


def _bound(keyword: str) -> Any:
    def check(validator: Any, limit: Any, value: Any, schema: Any) -> Any:
        return _LATEST[meaning_of(keyword, schema)](validator, limit, value, schema)

    return check


def meaning_of(keyword: str, schema: Any) -> str:
    """In draft 4, `exclusiveMinimum: true` changes what `minimum` means."""
    is_exclusive = keyword in EXCLUSIVE and schema.get(EXCLUSIVE[keyword]) is True
    return EXCLUSIVE[keyword] if is_exclusive else keyword


def _unless_a_flag(keyword: str) -> Any:
    def check(validator: Any, given: Any, *rest: Any) -> Errors:
        if not isinstance(given, bool):
            yield from _LATEST[keyword](validator, given, *rest)

    return check


def _properties(validator: Any, parts: Any, value: Any, schema: Any) -> Errors:
    yield from _LATEST["properties"](validator, parts, value, schema)
    for name in flagged_as_required(parts) if isinstance(value, dict) else ():
        if name not in value:
            yield ValidationError("", validator="required", validator_value=[name])


def flagged_as_required(properties: dict[str, Any]) -> list[str]:
    """In draft 3, a property says so itself."""
    return [n for n, p in properties.items() if isinstance(p, dict) and p.get("required") is True]


def _multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Errors:
    """In floating point, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("")


def _pattern(*arguments: Any) -> Errors:
    """Pydantic's patterns can do more than Python's. The worker checks those."""
    with suppress(re.error):
        yield from _LATEST["pattern"](*arguments)


def in_latest_form(schema: dict[str, Any]) -> dict[str, Any]:
    """Its own keywords as 2020-12 writes them, for code that reads a schema. Not those within."""
    latest = dict(schema)
    if isinstance(schema.get("items"), list):
        latest |= {"prefixItems": schema["items"], "items": schema.get("additionalItems", {})}
    for bound, exclusive in EXCLUSIVE.items():
        if isinstance(schema.get(exclusive), bool) and latest.pop(exclusive) and bound in schema:
            latest[exclusive] = latest.pop(bound)
    if isinstance(schema.get("required"), bool):
        del latest["required"]
    properties = schema.get("properties")
    if isinstance(properties, dict) and (flagged := flagged_as_required(properties)):
        latest["required"] = [*latest.get("required", ()), *flagged]
    return latest
