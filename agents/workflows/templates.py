"""The sandboxed Jinja of `with` and `when`. Values from the state are never templates."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import htmlsafe_json_dumps

from agents.workflows.source import Source
from approvals.values.changes import Path

State = dict[str, Any]
_ONE_EXPRESSION = re.compile(r"\s*\{\{-?((?:(?!\{\{|\}\}).)+?)-?\}\}\s*", re.DOTALL)


class _Sandbox(ImmutableSandboxedEnvironment):
    """`state.items` is the key of that name, set or not. Only `state.items()` is the method."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and (attribute in obj or not attribute.startswith("_")):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict) and isinstance(argument, str):
            return obj.get(argument, self.undefined(obj=obj, name=argument))
        return super().getitem(obj, argument)

    def call(self, context: Any, called: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(called, Undefined) and isinstance(called._undefined_obj, dict):
            called = super().getattr(called._undefined_obj, str(called._undefined_name))
        return super().call(context, called, *args, **kwargs)


class _Required(StrictUndefined):
    """Jinja's own is no error inside a list, which prints its items with `repr`."""

    __repr__ = StrictUndefined._fail_with_undefined_error


# A key that is not set yet makes a condition false, and must not make an argument blank.
_CONDITIONS = _Sandbox()
_ARGUMENTS = _Sandbox(undefined=_Required, keep_trailing_newline=True)
_ARGUMENTS.filters["tojson"] = lambda value, indent=None: htmlsafe_json_dumps(
    _filled(value), indent=indent, sort_keys=True
)


def compile_condition(when: Any, source: Source, place: Path) -> Callable[[State], bool]:
    if isinstance(when, bool):
        return lambda state: when
    if not isinstance(when, str) or not when.strip():
        cause = 'when takes an expression, such as state.urgent. Put quotes around "{{ ... }}".'
        raise source.error(place, cause)
    whole = _ONE_EXPRESSION.fullmatch(when)
    evaluate = _expression(_CONDITIONS, whole[1] if whole else when, source, place)
    return lambda state: bool(evaluate(state))


def compile_value(value: Any, source: Source, place: Path) -> Callable[[State], Any]:
    """Text that is one `{{ expression }}` keeps the expression's type, such as a number."""
    if isinstance(value, dict):
        parts = {key: compile_value(item, source, (*place, key)) for key, item in value.items()}
        return lambda state: {key: part(state) for key, part in parts.items()}
    if isinstance(value, list):
        items = [compile_value(item, source, (*place, at)) for at, item in enumerate(value)]
        return lambda state: [item(state) for item in items]
    if not isinstance(value, str):
        return lambda state: value
    if whole := _ONE_EXPRESSION.fullmatch(value):
        return _expression(_ARGUMENTS, whole[1], source, place)
    with _located(source, place):
        _check_names(value, source, place)
        template = _ARGUMENTS.from_string(value)
    return lambda state: template.render(state=state)


def _expression(
    environment: _Sandbox, text: str, source: Source, place: Path
) -> Callable[[State], Any]:
    with _located(source, place):
        expression = environment.compile_expression(text, undefined_to_none=False)
        _check_names("{{ " + text + " }}", source, place)

    def evaluate(state: State) -> Any:
        value = expression(state=state)
        if callable(value) and not isinstance(value, Undefined):
            value = environment.undefined(f"{text.strip()} is not set")
        return _filled(value)

    return evaluate


def _filled(value: Any) -> Any:
    """What is not set becomes empty text at any depth, or raises where keys are required."""
    if isinstance(value, Undefined):
        return str(value)
    if type(value) is dict:
        return {key: _filled(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(_filled, value))
    return [*map(_filled, value)] if type(value) is list or isinstance(value, Iterator) else value


def _check_names(template: str, source: Source, place: Path) -> None:
    if unknown := meta.find_undeclared_variables(_ARGUMENTS.parse(template)) - {"state"}:
        name = min(unknown)
        raise source.error(
            place, f"A template knows only the state. For {name}, write state.{name}."
        )


@contextmanager
def _located(source: Source, place: Path) -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        cause = f"Not a valid template: {str(error.message).rstrip('.')}."
        raise source.error(place, cause) from None
