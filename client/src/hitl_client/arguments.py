"""A call's arguments: what the reviewer is shown, and what runs once they have had their say."""

import inspect
from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

from hitl_client.edits import ABSENT, MISFITS, converted, hints_of
from hitl_client.errors import invalid_edit
from hitl_client.plain_json import MAX_DEPTH, same, to_json

Args = dict[str, Any]


def shown(tool: str, values: Args) -> Args:
    plain = {}
    for name, value in values.items():
        try:
            plain[name] = to_json(value)
        except TypeError as error:
            raise TypeError(f"In the argument {name!r} of {tool}, {error}.") from None
    return plain


class FunctionCall:
    """A call to a Python function, fixed at the moment it was made."""

    def __init__(
        self,
        function: Callable[..., Any],
        tool: str,
        hidden: Collection[str],
        args: tuple[Any, ...],
        kwargs: Args,
    ) -> None:
        self.function, self.tool = function, tool
        self.signature = inspect.signature(function)
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values, parameters = dict(bound.arguments), self.signature.parameters
        self.catch_all = next((n for n, p in parameters.items() if p.kind is p.VAR_KEYWORD), "")
        extra = values.pop(self.catch_all, {})
        if twice := extra.keys() & values.keys():
            raise TypeError(f"{tool} was given two arguments named {min(twice)!r}.")
        self.named = list(values)
        values |= extra
        unseen = {*hidden, *{"self", "cls"}.intersection(self.named[:1])}
        self.hidden = {name: values.pop(name) for name in unseen & values.keys()}
        try:
            shown(tool, values)  # first, for its clearer error
        except TypeError as error:
            raise TypeError(f"{error} Pass data, or name it in guarded(hidden=[...]).") from None
        self.values = deepcopy(values)  # the caller may change its own while the review waits
        self.shown = shown(tool, self.values)

    def run(self, approved: Args) -> Any:
        values = self.values if same(approved, self.shown) else self._edited(approved)
        rest = values | self.hidden
        named = {name: rest.pop(name) for name in self.named}
        bound = self.signature.bind_partial()
        bound.arguments.update(named | ({self.catch_all: rest} if self.catch_all else {}))
        return self.function(*bound.args, **bound.kwargs)

    def _edited(self, approved: Args) -> Args:
        if missing := set(self.named) - self.hidden.keys() - approved.keys():
            raise invalid_edit(self.tool, f"{min(missing)} is missing.")
        plain = inspect.unwrap(self.function)
        hints, values = hints_of(plain, getattr(plain, "__globals__", None)), {}
        for name, edit in approved.items():
            if name in self.hidden or not (name in self.named or self.catch_all):
                raise invalid_edit(self.tool, f"it takes no {name}.")
            parameter = self.signature.parameters[name if name in self.named else self.catch_all]
            hint = hints.get(parameter.name, Any)
            if parameter.kind is parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]  # type: ignore[valid-type]
            try:
                values[name] = converted(edit, hint, self.values.get(name, ABSENT))
            except MISFITS as error:
                raise invalid_edit(self.tool, f"{name}: {error}.") from None
        return values


class JsonCall:
    """A call as a model wrote it, to a tool that has a JSON Schema."""

    def __init__(self, tool: str, args: Args, schema: Args) -> None:
        self.tool, self.schema, self.args = tool, schema, deepcopy(args)
        self.shown: Args = self._with_defaults(shown(tool, args), schema)

    def to_run(self, approved: Args) -> Args:
        """A default that still stands is left to the tool, which may ask whether it was given."""
        names = self.schema.get("properties", approved)
        is_open = self.schema.get("additionalProperties") not in (None, False)
        if not is_open and (unknown := approved.keys() - names.keys() - self.shown.keys()):
            raise invalid_edit(self.tool, f"it takes no {min(unknown)}.")
        kept = {name for name in approved if same(approved[name], self.shown.get(name, ABSENT))}
        return {
            name: self.args[name] if name in kept else value
            for name, value in approved.items()
            if name in self.args or name not in kept
        }

    def _with_defaults(self, value: Any, schema: Any) -> Any:
        schema = self._resolved(schema)
        if isinstance(value, list):
            return [self._with_defaults(item, schema.get("items")) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {n: f for n, f in schema.get("properties", {}).items() if isinstance(f, dict)}
        given = {name: self._with_defaults(item, fields.get(name)) for name, item in value.items()}
        return given | {
            n: f["default"] for n, f in fields.items() if "default" in f and n not in given
        }

    def _resolved(self, schema: Any) -> Args:
        """Through references and optional types. Among several types, none is assumed."""
        for _ in range(MAX_DEPTH):
            match schema:
                case {"$ref": str(reference)}:
                    schema = self.schema.get("$defs", {}).get(reference.removeprefix("#/$defs/"))
                case {"anyOf": [only, {"type": "null"}]}:
                    schema = only
                case _:
                    break
        return schema if isinstance(schema, dict) else {}
