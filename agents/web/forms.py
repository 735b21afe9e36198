"""The form that starts a run, made from the graph's input schema."""

from collections.abc import Mapping
from typing import Any

from agents.workflows.state_schema import NEEDED_TO_START
from approvals.core.errors import Invalid
from approvals.values.schemas import Schema, schema_errors, without_null
from approvals.views.forms.controls import ABSENT, control_for
from approvals.views.forms.schema_form import SchemaForm

_MESSAGE = {"type": "string", "contentMediaType": "text/plain"}


class StartForm:
    def __init__(
        self,
        schema: Schema,
        posted: Mapping[str, Any],
        sample: str = "",
        secret_names: frozenset[str] = frozenset(),
    ) -> None:
        properties = dict(schema.get("properties", {}))
        # A list of messages is asked for as one message from the user.
        self.is_chat = "messages" in properties and "message" not in properties
        if self.is_chat:
            del properties["messages"]
            properties = {"message": _MESSAGE} | properties
        # A TypedDict calls every key required, though a graph usually starts with a few.
        self.schema: Schema = schema | {"properties": properties, "required": [], "default": {}}
        self.required = [key for key in schema.get("required", ()) if key in properties]
        if sample and (key := self._first_text_key()):
            posted = {f"input.{key}": sample}
        self.input = SchemaForm(
            "input", "Input", self.schema, ABSENT, posted, secret_names=secret_names
        )

    def value(self) -> Any:
        """Raises Invalid, with each error shown beside its field."""
        typed = {} if self.input.root.value is ABSENT else self.input.root.value
        errors = self.input.errors or schema_errors(self.schema, typed, "input")
        errors = errors or self._missing(typed)
        for place, message in errors.items():
            self.input.show_error(place, message)
        if errors:
            raise Invalid(errors)
        if self.is_chat and "message" in typed:
            return user_turn(typed.pop("message")) | typed
        return typed

    def _missing(self, typed: Any) -> dict[str, str]:
        if self.is_chat and not typed:
            return {"input.message": "Write what the agent should do."}
        # As JSON there are no fields, which is the way to send empty text or nothing on purpose.
        fields = self.input.root.children
        needed = self.schema.get(NEEDED_TO_START, ())
        missing = [
            field
            for field in fields
            if (field.value == "" and field.if_left)
            or (field.key in needed and field.value is ABSENT)
        ]
        if not (missing or typed):
            missing = [field for field in fields if field.key in self.required][:1]
        return {f"input.{field.key}": "This is required." for field in missing}

    def _first_text_key(self) -> str | None:
        for key, part in self.schema["properties"].items():
            if control_for(key, without_null(part, self.schema)[0], ABSENT) in ("line", "text"):
                return str(key)
        return None


def user_turn(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text.strip()}]}
