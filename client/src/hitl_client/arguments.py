"""A call's arguments: what the reviewer is shown, and what runs once they have had their say."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any

from hitl_client.edits import MISFITS, as_approved, converted, hints_of
from hitl_client.errors import ActionRejected, cause_of, invalid_edit
from hitl_client.plain_json import (
    ABSENT,
    MAX_DEPTH,
    fields_of,
    input_names,
    is_model_of_either_version,
    is_root_model,
    same,
    to_json,
)
from hitl_client.untouched import restored, with_changes

Args = dict[str, Any]


def shown(tool: str, values: Args) -> Args:
    plain = {}
    for name, value in values.items():
        try:
            plain[name] = to_json(value)
        except TypeError as error:
            raise TypeError(f"In the argument {name!r} of {tool}, {error}.") from None
    return plain


def as_input(value: Any) -> Any:
    """A value that Pydantic has validated, with only its inputs and under their names."""
    if is_root_model(value):
        return as_input(value.root)
    if isinstance(value, list | tuple):
        return list(map(as_input, value))
    if (fields := fields_of(value)) is None:
        return _showable(value)
    if dataclasses.is_dataclass(value):
        fields = {f.name: fields[f.name] for f in dataclasses.fields(value) if f.init}
    names = input_names(type(value)) if is_model_of_either_version(value) else {}
    return {names.get(key, key): as_input(item) for key, item in fields.items()}


def _showable(value: Any) -> Any:
    from pydantic_core import to_jsonable_python  # every framework has it

    try:
        to_json(value)
    except TypeError:  # such as a Pattern or a Fraction
        with suppress(ValueError):
            return to_jsonable_python(value)
    return value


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
        # The caller may change its own while the review waits.
        self.given, self.values = values, deepcopy(values)
        self.shown = shown(tool, self.values)

    def run(self, approved: Args) -> Any:
        values = self.values if same(approved, self.shown) else self._edited(approved)
        own = {name: self.given[name] for name in values if self._is_as_given(name, approved[name])}
        rest = values | own | self.hidden
        named = {name: rest.pop(name) for name in self.named}
        bound = self.signature.bind_partial()
        bound.arguments.update(named | ({self.catch_all: rest} if self.catch_all else {}))
        return self.function(*bound.args, **bound.kwargs)

    def _is_as_given(self, name: str, approved: Any) -> bool:
        """The function then gets the caller's own object, so that its changes to it are kept."""
        with suppress(KeyError, TypeError):
            return same(approved, self.shown[name]) and same(approved, to_json(self.given[name]))
        return False

    def _edited(self, approved: Args) -> Args:
        if missing := set(self.named) - self.hidden.keys() - approved.keys():
            raise invalid_edit(self.tool, f"{min(missing)} is missing.")
        hints, values = hints_of(inspect.unwrap(self.function)), {}
        for name, edit in approved.items():
            if name in self.hidden or not (name in self.named or self.catch_all):
                raise invalid_edit(self.tool, f"it takes no {name}.")
            parameter = self.signature.parameters[name if name in self.named else self.catch_all]
            hint = hints.get(parameter.name, Any)
            if parameter.kind is parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]  # type: ignore[valid-type]
            try:
                value = converted(edit, hint, was := self.values.get(name, ABSENT))
                values[name] = value if was is ABSENT else restored(value, was)
            except MISFITS as error:
                raise invalid_edit(self.tool, f"{name}: {cause_of(error)}") from None
        return values


class JsonCall:
    """A call as a model wrote it, to a tool that has a JSON Schema.

    `validate` does what the tool will do to its arguments, so that they are shown as they will run.
    """

    def __init__(
        self, tool: str, args: Args, schema: Args, validate: Callable[[Args], Args] | None = None
    ) -> None:
        self.tool, self.schema, self.validate, self.args = tool, schema, validate, deepcopy(args)
        self.refusal: Exception | None = None  # of the arguments as they were written
        self.shown = self._as_it_would_run()

    def to_run(self, approved: Args) -> Args:
        now = self._as_it_would_run()  # a default factory may give another value each time
        if same(approved, now):
            if self.refusal:  # should the tool take them after all, it is unknown what they become
                raise self._unfit("Its arguments are not valid", self.refusal)
            return deepcopy(self.args)
        self._check_names(approved)
        args: Args = with_changes(deepcopy(self.args), now, approved)
        try:
            if self.validate:
                as_approved(approved, self.validate(deepcopy(args)))
            elif self.schema:
                self._check_schema(approved)
        except Exception as error:  # a validator may raise anything
            if same(approved, self.shown):
                raise self._unfit(
                    "It would run with other values than were approved", error
                ) from None
            raise invalid_edit(self.tool, error) from None
        return args

    def _unfit(self, what: str, error: Exception) -> ActionRejected:
        return ActionRejected(self.tool, f"{what}: {cause_of(error)}.", "invalid_edit")

    def _check_names(self, approved: Args) -> None:
        names = self.schema.get("properties", approved)
        is_open = self.schema.get("additionalProperties") not in (None, False)
        if not is_open and (unknown := approved.keys() - names.keys() - self.shown.keys()):
            raise invalid_edit(self.tool, f"it takes no {min(unknown)}")

    def _check_schema(self, approved: Args) -> None:
        from jsonschema.validators import validator_for  # only a tool with a bare schema needs it

        for error in validator_for(self.schema)(self.schema).iter_errors(approved):
            name = str(error.path[0]) if error.path else None
            if name is None:
                raise ValueError(f"the arguments break the schema's {error.validator!r}")
            # The tool may accept what the model wrote although the schema does not.
            if not same(approved[name], self.shown.get(name)):
                raise ValueError(f"{name} breaks the schema's {error.validator!r}")

    def _as_it_would_run(self) -> Args:
        if self.validate:
            try:
                valid = self.validate(deepcopy(self.args))
            except Exception as error:  # a reviewer may yet mend it
                self.refusal = error
            else:
                return shown(self.tool, valid)
        return shown(self.tool, self.with_defaults(shown(self.tool, self.args), self.schema))

    def with_defaults(self, value: Any, schema: Any) -> Any:
        schema = self._resolved(schema)
        if isinstance(value, list):
            return [self.with_defaults(item, schema.get("items")) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {n: f for n, f in schema.get("properties", {}).items() if isinstance(f, dict)}
        given = {name: self.with_defaults(item, fields.get(name)) for name, item in value.items()}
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
