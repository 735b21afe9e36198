import pytest
from pydantic import BaseModel, SecretStr, TypeAdapter

from approvals.values.schemas import passwords_in, schema_errors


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
