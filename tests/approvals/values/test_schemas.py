import pytest
from pydantic import BaseModel, SecretStr, TypeAdapter

from approvals.values.schemas import passwords_in, schema_errors, schema_problem


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        ({"multipleOf": 0.01}, 19.99, None),
        ({"multipleOf": 0.01}, 19.995, "Must be a multiple of 0.01."),
        ({"pattern": r"^\p{L}+$"}, "Zoë", None),
        ({"pattern": "^[A-Z]+$"}, "hunter2", "This does not match '^[A-Z]+$'."),
        ({"minItems": 2}, [{"password": "hunter2"}], "This is too short."),
        ({"items": False}, ["hunter2"], "This does not meet the schema's items."),
    ],
)
def test_a_value_is_checked_as_its_tool_would_and_is_never_quoted(schema, value, message):
    assert schema_errors(schema, value, "args") == ({"args": message} if message else {})


def draft(number, scheme="http"):
    return {"$schema": f"{scheme}://json-schema.org/draft-0{number}/schema#"}


PAIR = {"items": [{"type": "string"}, {"type": "integer"}], "additionalItems": False}
POSITIVE = {"minimum": 0, "exclusiveMinimum": True, "maximum": 9, "exclusiveMaximum": False}
FLAGGED = {"required": True, "properties": {"a": {"required": True}, "b": {"required": False}}}
LATEST = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


@pytest.mark.parametrize("named", [{}, {"$schema": 7}, LATEST, *map(draft, (3, 4, 6, 7))], ids=str)
@pytest.mark.parametrize(
    ("schema", "fits", "misfit", "errors"),
    [
        (PAIR, ["a", 1], ["a", "b"], {"x[1]": "Must be a whole number."}),
        (PAIR, ["a"], ["a", 1, 2], {"x": "This does not meet the schema's additionalItems."}),
        (POSITIVE, 0.5, 0, {"x": "Must be more than 0."}),
        (POSITIVE, 9, 9.5, {"x": "Must be 9 or less."}),
        ({"exclusiveMinimum": 0}, 0.5, 0, {"x": "Must be more than 0."}),
        (FLAGGED, {"a": 1}, {}, {"x.a": "This is required."}),
        (
            {"multipleOf": 0.01, "items": {"$ref": "#"}},
            [19.99],
            [19.995],
            {"x[0]": "Must be a multiple of 0.01."},
        ),
        (
            {"properties": {"a": PAIR, "b": {"$ref": "#/properties/a"}}},
            {"b": ["a"]},
            {"b": [1]},
            {"x.b[0]": "Must be text."},
        ),
    ],
)
def test_a_form_with_one_meaning_has_it_under_any_draft(named, schema, fits, misfit, errors):
    assert schema_errors(named | schema, fits, "x") == {}
    assert schema_errors(named | schema, misfit, "x") == errors


@pytest.mark.parametrize("named", [{}, draft(7)])
def test_a_reference_may_lead_into_a_list_of_items(named):
    schema = named | {"items": [{"type": "string"}, {"$ref": "#/items/0"}]}

    assert schema_errors(schema, ["a", 1], "x") == {"x[1]": "Must be text."}


@pytest.mark.parametrize(
    ("schema", "value", "fits_in", "misfit_in"),
    [
        ({"dependencies": {"a": ["b"]}}, {"a": 1}, [LATEST], [{}, draft(7)]),
        ({"const": 1}, 2, [draft(4), draft(4, "https")], [{}, draft(6)]),
        ({"$ref": "#/definitions/a", "definitions": {"a": {}}, "maximum": 1}, 2, [draft(7)], [{}]),
    ],
)
def test_where_drafts_differ_the_named_one_decides(schema, value, fits_in, misfit_in):
    assert not any(schema_errors(named | schema, value, "x") for named in fits_in)
    assert all(schema_errors(named | schema, value, "x") for named in misfit_in)


@pytest.mark.parametrize("schema", [{"type": "float"}, {"minimum": "1"}, {"multipleOf": 0}])
def test_a_faulty_schema_refuses_the_value_and_says_why(schema):
    (message,) = schema_errors(schema, 1, "x").values()

    assert message.startswith(
        f"The schema is faulty, so this cannot be checked. {next(iter(schema))}: "
    )


def test_a_policy_may_hold_a_schema_of_any_draft_but_no_faulty_one():
    stored_by_0_1 = draft(4) | {"exclusiveMinimum": 0}
    sound = [PAIR, POSITIVE, draft(7) | PAIR, draft(4) | POSITIVE, stored_by_0_1]

    assert not any(map(schema_problem, sound))
    assert all(map(schema_problem, [LATEST | PAIR, draft(7) | POSITIVE, {"type": "float"}]))


def test_a_password_is_found_in_an_older_schema():
    schema = {
        "items": [{}, {"allOf": [{"$ref": "#/definitions/Secret"}]}],
        "definitions": {"Secret": {"format": "password"}},
    }

    assert passwords_in(["ann", "hunter2", "more"], schema) == ["hunter2"]


class Login(BaseModel):
    password: SecretStr


class Guest(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (SecretStr | None, "hunter2"),
        (SecretStr | int, "hunter2"),
        (list[SecretStr], ["hunter2"]),
        (dict[str, SecretStr], {"shop": "hunter2"}),
        (tuple[str, SecretStr], ["ann", "hunter2"]),
        (Guest | Login, {"password": "hunter2"}),
    ],
)
def test_a_password_is_found_inside_any_type(kind, value):
    assert passwords_in(value, TypeAdapter(kind).json_schema()) == ["hunter2"]


def test_a_definition_may_be_just_true():
    schema = {"properties": {"a": {"$ref": "#/$defs/Any"}}, "$defs": {"Any": True}}

    assert passwords_in({"a": "text"}, schema) == []
