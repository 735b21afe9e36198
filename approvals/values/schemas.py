"""Check values against the JSON Schemas that tools and graphs declare."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from fractions import Fraction
from functools import partial
from itertools import chain, repeat
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from pydantic import TypeAdapter
from referencing import Registry
from referencing.exceptions import Unresolvable

from approvals.values.changes import place
from approvals.values.text import one_line

Schema = dict[str, Any]


def _reads_as(adapter: TypeAdapter[Any], value: Any) -> bool:
    return not isinstance(value, str) or adapter.validate_python(value) is not None


_FORMAT_EXAMPLES = {"date": "2027-01-31", "date-time": "2027-01-31T09:00", "time": "09:00"}
_TYPE_WORDS = {
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
}

# As Pydantic reads them, since it is what turns an edit into the tool's arguments.
_FORMATS = FormatChecker()
for _name, _type in {"date-time": datetime, "time": time, "duration": timedelta}.items():
    _FORMATS.checks(_name, ValueError)(partial(_reads_as, TypeAdapter(_type)))


def _multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Iterator[ValidationError]:
    """In floating point, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("")


def _pattern(*arguments: Any) -> Iterator[ValidationError]:
    """Pydantic's patterns can do more than Python's. The worker checks those."""
    with suppress(re.error):
        yield from Draft202012Validator.VALIDATORS["pattern"](*arguments)


_KEYWORDS = {"multipleOf": _multiple_of, "pattern": _pattern}
_Validator = extend(Draft202012Validator, _KEYWORDS)  # type: ignore[no-untyped-call]


def schema_errors(schema: Schema, value: Any, root: str) -> dict[str, str]:
    """Messages by place, such as `args.amount`. Empty when the value fits."""
    # With an empty registry, a `$ref` is never fetched over the network.
    validator = _Validator(schema, format_checker=_FORMATS, registry=Registry())
    found: dict[str, str] = {}
    try:
        for error in validator.iter_errors(value):
            for path, message in _explain(best_match([error])):
                found.setdefault(place([root, *path]), message)
    except Unresolvable as error:
        found[root] = f"The schema refers to {error.ref}, which it does not contain."
    return found


def schema_problem(schema: Schema) -> str | None:
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return one_line(f"{place(error.absolute_path)}: {error.message}.", 200)
    return None


def _explain(error: ValidationError) -> list[tuple[list[str | int], str]]:
    path = list(error.absolute_path)
    limit: Any = error.validator_value
    instance: Any = error.instance
    # `X | None` fails as X does.
    branches = [e for e in error.context or () if e.schema != {"type": "null"}]
    if len({branch.schema_path[0] for branch in branches}) == 1:
        return [found for branch in branches for found in _explain(branch)]
    if error.validator == "type" and str(limit) in _TYPE_WORDS:
        return [(path, f"Must be {_TYPE_WORDS[limit]}.")]
    if error.validator == "format" and limit in _FORMAT_EXAMPLES:
        return [(path, f"Write it like {_FORMAT_EXAMPLES[limit]}.")]
    if error.validator == "required":
        return [([*path, name], "This is required.") for name in limit if name not in instance]
    if error.validator == "additionalProperties" and isinstance(error.schema, dict):
        known = error.schema.get("properties", {})
        return [([*path, name], "There is no such field.") for name in instance.keys() - known]
    wording = {
        "minimum": f"Must be {limit} or more.",
        "maximum": f"Must be {limit} or less.",
        "exclusiveMinimum": f"Must be more than {limit}.",
        "exclusiveMaximum": f"Must be less than {limit}.",
        "minLength": "This cannot be empty." if limit == 1 else f"Use {limit} characters or more.",
        "maxLength": f"Use {limit} characters or fewer.",
        "multipleOf": f"Must be a multiple of {limit}.",
    }
    return [(path, wording.get(str(error.validator)) or _without_the_value(error))]


def _without_the_value(error: ValidationError) -> str:
    """The value may hold a secret."""
    before, _, complaint = error.message.partition(repr(error.instance))
    if not before:
        return one_line(f"This{complaint}", 200) + "."
    return f"This does not meet the schema's {error.validator}."


def without_null(schema: Any, root: Schema) -> tuple[Schema, bool]:
    """The schema of `X | None` as that of X, and whether null was allowed."""
    schema = resolve(schema, root)
    options = schema.get("anyOf") or schema.get("oneOf") or []
    if isinstance(schema.get("type"), list):
        options = [{"type": name} for name in schema["type"]]
    others = [option for option in options if option != {"type": "null"}]
    if [resolve(option, root).get("type") for option in others] == ["number", "string"]:
        others, options = others[:1], [*others[:1], *options[2:]]  # how Pydantic writes a Decimal
    if len(others) != 1:
        return schema, len(others) < len(options)
    beside = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "type")}
    return resolve(others[0], root) | beside, len(options) > 1


def resolve(schema: Any, root: Schema) -> Schema:
    """Follow a local `$ref`, keeping the keywords written beside it."""
    if not isinstance(schema, dict):
        return {}
    reference = schema.get("$ref", "")
    if not reference.startswith("#/$defs/"):
        return schema
    target = root.get("$defs", {}).get(reference.removeprefix("#/$defs/"), {})
    target = target if isinstance(target, dict) else {}  # true and false are schemas too
    beside = {key: value for key, value in schema.items() if key != "$ref"}
    return {key: value for key, value in target.items() if key != "title"} | beside


def passwords_in(value: Any, schema: Schema, part: Any = None) -> list[Any]:
    """The parts of the value that its schema calls a password, as Pydantic's SecretStr does."""
    part = resolve(schema if part is None else part, schema)
    if part.get("format") == "password":
        return [value] if isinstance(value, str) and value.strip("*") else []
    inner = [(value, option) for option in part.get("anyOf") or part.get("oneOf") or ()]
    if isinstance(value, dict):
        named, others = part.get("properties", {}), part.get("additionalProperties")
        inner += [(item, named.get(key, others)) for key, item in value.items()]
    elif isinstance(value, list):
        by_place = chain(part.get("prefixItems", ()), repeat(part.get("items")))
        inner += zip(value, by_place, strict=False)
    return [found for item, of in inner if of for found in passwords_in(item, schema, of)]
