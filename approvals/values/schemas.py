"""Check values against the JSON Schemas that tools and graphs declare."""

from datetime import datetime, time, timedelta
from functools import partial
from typing import Any
from urllib.parse import unquote

from jsonschema import FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from pydantic import TypeAdapter
from referencing import Registry
from referencing.exceptions import Unresolvable

from approvals.values.changes import place
from approvals.values.schema_drafts import (
    drafts_that_may_accept,
    in_latest_form,
    meaning_of,
    validators_for,
)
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


def schema_errors(
    schema: Schema, value: Any, root: str, part: Schema | None = None
) -> dict[str, str]:
    """Messages by place, such as `args.amount`. Empty if the value fits the schema, or `part`."""
    for kind in validators_for(schema):
        try:
            # With an empty registry, a `$ref` is never fetched over the network.
            validator = kind(_unnamed(schema), format_checker=_FORMATS, registry=Registry())
            if part is not None:
                validator = validator.evolve(schema=_unnamed(part))
            found: dict[str, str] = {}
            for error in validator.iter_errors(value):
                for path, message in _explain(best_match([error])):
                    found.setdefault(place([root, *path]), message)
        except Unresolvable as error:
            return {root: f"The schema refers to {error.ref}, which it does not contain."}
        except Exception:  # a validator may raise anything at a schema that is not valid
            continue
        return found
    problem = schema_problem(schema) or "It cannot be applied to this value."
    return {root: f"The schema is faulty, so this cannot be checked. {problem}"}


def _unnamed(schema: Schema) -> Schema:
    """On meeting `$schema`, jsonschema would change to a validator without our keywords."""
    return {key: value for key, value in schema.items() if key != "$schema"}


def schema_problem(schema: Schema) -> str | None:
    problems = []
    for draft in drafts_that_may_accept(schema):
        try:
            draft.check_schema(schema)
        except SchemaError as error:
            problems.append(one_line(f"{place(error.absolute_path)}: {error.message}.", 200))
        else:
            return None
    return problems[0]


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
    if error.validator == "required" and limit is True:  # draft 3, whose path has the name
        return [(path, "This is required.")]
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
        "divisibleBy": f"Must be a multiple of {limit}.",
    }
    keyword = meaning_of(str(error.validator), error.schema)
    return [(path, wording.get(keyword) or _without_the_value(error))]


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
        options = [of if isinstance(of, dict) else {"type": of} for of in schema["type"]]
    others = [option for option in options if option != {"type": "null"}]
    if [resolve(option, root).get("type") for option in others] == ["number", "string"]:
        others, options = others[:1], [*others[:1], *options[2:]]  # how Pydantic writes a Decimal
    if len(others) != 1:
        return schema, len(others) < len(options)
    beside = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "type")}
    return resolve(others[0], root) | beside, len(options) > 1


def resolve(schema: Any, root: Schema) -> Schema:
    """In the latest draft's form, with a local `$ref` followed and the keywords beside it kept."""
    if not isinstance(schema, dict):
        return {}  # true and false are schemas too
    match schema:
        case {"allOf": [{"$ref": reference}]}:  # before 2019-09, the way to keep those keywords
            schema = {key: v for key, v in schema.items() if key != "allOf"} | {"$ref": reference}
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.partition("/")[0] == "#":
        target = {key: v for key, v in _pointed_at(reference, root).items() if key != "title"}
        schema = target | {key: value for key, value in schema.items() if key != "$ref"}
    return in_latest_form(schema)


def _pointed_at(reference: str, root: Schema) -> Schema:
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        name = step.replace("~1", "/").replace("~0", "~")
        found = found.get(name) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def item_at(index: int, schema: Schema) -> Any:
    """The schema of a list's item, from the resolved schema of the list."""
    by_place = schema.get("prefixItems", ())
    return by_place[index] if index < len(by_place) else schema.get("items")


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
        inner += [(item, item_at(index, part)) for index, item in enumerate(value)]
    return [found for item, of in inner if of for found in passwords_in(item, schema, of)]
