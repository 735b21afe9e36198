"""The types of a graph's state keys, by which an edit in JSON becomes a proper value."""

import typing
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, LastValue
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite
from pydantic import BaseModel, PydanticUserError, TypeAdapter

from agents.internals.names import WHOLE_STATE
from agents.sdk.plain_json import to_json
from approvals.values.changes import same

_REDUCERS = (BinaryOperatorAggregate, DeltaChannel)


class StateTypes:
    def __init__(self, graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
        self.graph = graph
        self.model = graph.builder.state_schema
        hints = typing.get_type_hints(self.model) if isinstance(self.model, type) else {}
        if isinstance(self.model, type) and issubclass(self.model, BaseModel):
            fields = self.model.model_fields
            hints = {name: field.rebuild_annotation() for name, field in fields.items()}
        self.adapters = {
            key: _adapter(hints.get(key, channel.ValueType))
            for key, channel in graph.builder.channels.items()
            if isinstance(channel, (LastValue, *_REDUCERS))
        }

    def json_schema(self) -> dict[str, Any]:
        if whole := self.adapters.get(WHOLE_STATE):
            is_dict = whole.json_schema().get("type") == "object"
            return {"type": "object", "additionalProperties": True} if is_dict else {}
        adapters = [
            (key, typing.cast(Any, "validation"), adapter) for key, adapter in self.adapters.items()
        ]
        schemas, definitions = TypeAdapter.json_schemas(adapters)
        properties = {key: schema for (key, _), schema in schemas.items()}
        for key, schema in properties.items():
            if "Message" in str(schema.get("items")):
                properties[key] = {"type": "array", "items": {"type": "object"}}
        return {"type": "object", "properties": properties, **definitions}

    def as_update(self, edit: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
        """An update that leaves each key exactly as edited. Raises if the graph would choke."""
        if isinstance(whole := self.graph.channels.get(WHOLE_STATE), (LastValue, *_REDUCERS)):
            edited = current | edit
            return {WHOLE_STATE: edited if isinstance(whole, LastValue) else Overwrite(edited)}
        values = {key: self._typed(key, value, current.get(key)) for key, value in edit.items()}
        if isinstance(self.model, type) and issubclass(self.model, BaseModel):
            self.model.model_validate(current | values)
        return {
            key: Overwrite(value) if isinstance(self.graph.channels[key], _REDUCERS) else value
            for key, value in values.items()
        }

    def _typed(self, key: str, value: Any, current: Any) -> Any:
        if key not in self.adapters:
            raise ValueError(f"The graph has no state key {key!r}.")
        if isinstance(value, list) and isinstance(current, list):
            # Items that were left alone stay the very objects that they were.
            shown = [(to_json(item), item) for item in current]
            value = [next((o for seen, o in shown if same(seen, item)), item) for item in value]
            if any(isinstance(item, BaseMessage) for item in current):
                return convert_to_messages(value)
        return self.adapters[key].validate_python(value)


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.json_schema()
    except PydanticUserError:
        return TypeAdapter(Any)
    return adapter
