import pytest

from approvals.values.schemas import schema_errors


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
