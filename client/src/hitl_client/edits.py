"""Turn a reviewer's edit, which is JSON, into the types that a function takes.

No error quotes a value, since it may be a secret and a model reads the error.
"""

import dataclasses
import typing
from base64 import b64decode
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain, repeat
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from hitl_client.plain_json import (
    ABSENT,
    BASE64,
    WRITTEN_AS_TEXT,
    as_text,
    fields_of,
    is_pydantic_url,
    is_root_model,
    same,
    to_json,
)

MISFITS = (ValueError, TypeError, ArithmeticError)


def hints_of(owner: Any, extras: bool = False) -> dict[str, Any]:
    """Resolved one by one, since a name imported only for type checking fails them all."""
    with suppress(NameError, TypeError, AttributeError):
        return typing.get_type_hints(owner, include_extras=extras)
    hints: dict[str, Any] = {}
    namespace = getattr(owner, "__globals__", {})
    for name, written in getattr(owner, "__annotations__", {}).items():
        with suppress(NameError, TypeError, AttributeError):
            holder = type("Holder", (), {"__annotations__": {name: written}})
            hints |= typing.get_type_hints(holder, namespace, include_extras=extras)
    return hints


def converted(edit: Any, hint: Any, was: Any = ABSENT) -> Any:
    """`was` is the value before the edit. It gives the type where `hint` does not."""
    if was is not ABSENT and same(to_json(was), edit):
        return was
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return converted(edit, inner[0], was)
    if hasattr(hint, "__supertype__"):  # a NewType
        return converted(edit, hint.__supertype__, was)
    if origin in (Union, UnionType):
        return _one_of(edit, inner, was)
    if origin is Literal:
        return _choice(edit, inner)
    kind = origin or hint
    if kind in (Any, object) or not isinstance(kind, type):
        if was is ABSENT or edit is None or type(was) in (bool, int, float, str, NoneType):
            return edit
        kind = type(was)
    elif dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields"):
        kind = type(was) if isinstance(was, kind) else kind  # a subclass has more fields
    return _instance(edit, kind, inner, was)


def _one_of(edit: Any, options: tuple[Any, ...], was: Any) -> Any:
    for option in sorted(options, key=lambda option: option is not type(was)):
        with suppress(*MISFITS):
            return converted(edit, option, was)
    raise ValueError("a value has none of the types that it takes")


def _choice(edit: Any, choices: Any) -> Any:
    for choice in choices:
        if same(to_json(choice), edit):
            return choice
    raise ValueError(f"a value is not one of {as_text(list(choices))}")


def _instance(edit: Any, kind: Any, inner: tuple[Any, ...], was: Any) -> Any:
    if issubclass(kind, Enum):
        return _choice(edit, kind)
    if hasattr(kind, "model_fields"):
        return as_approved(edit, kind.model_validate(edit, by_name=True))
    if isinstance(edit, dict) and (dataclasses.is_dataclass(kind) or issubclass(kind, Mapping)):
        return _record(edit, kind, inner, fields_of(was) or {})
    is_text = issubclass(kind, str | bytes)
    if isinstance(edit, list) and issubclass(kind, Sequence | Set) and not is_text:
        return _collection(edit, kind, inner, was)
    with suppress(*MISFITS):
        if (value := _single(edit, kind)) is not ABSENT:
            return value
    raise ValueError(f"a value is not a valid {kind.__name__}")


def _record(edit: dict[str, Any], kind: Any, inner: tuple[Any, ...], was: Mapping[Any, Any]) -> Any:
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__"):  # or a TypedDict
        hints = hints_of(kind)
        if missing := [key for key in getattr(kind, "__required_keys__", ()) if key not in edit]:
            raise ValueError(f"{min(missing)} is missing")
        values = {k: converted(v, hints.get(k, Any), was.get(k, ABSENT)) for k, v in edit.items()}
        fields = getattr(kind, "__dataclass_fields__", {})
        given = {k: v for k, v in values.items() if k not in fields or fields[k].init}
        return as_approved(edit, kind(**given))
    key_hint, hint = inner if len(inner) == 2 else (Any, Any)
    keys = {as_text(to_json(key)): key for key in was}
    values = {}
    for text, item in edit.items():
        if (key := keys.get(text, ABSENT)) is ABSENT:
            key = int(text) if key_hint is int else converted(text, key_hint)
        values[key] = converted(item, hint, was.get(key, ABSENT))
    return values


def _collection(edit: list[Any], kind: Any, inner: tuple[Any, ...], was: Any) -> Any:
    is_named = hasattr(kind, "_fields")
    if is_named:
        inner = tuple(hints_of(kind).get(name, Any) for name in kind._fields)
    is_fixed = issubclass(kind, tuple) and inner and inner[-1] is not ...
    if is_fixed and len(inner) != len(edit):
        raise ValueError(f"a list must have {len(inner)} items")
    hints = inner if is_fixed else repeat(inner[0] if inner else Any)
    old = list(was) if isinstance(was, list | tuple | Set) else []
    # An added item takes its type from the last one.
    items = list(map(converted, edit, hints, chain(old, repeat(old[-1] if old else ABSENT))))
    if is_named:
        return kind(*items)
    if kind in (tuple, frozenset):
        return kind(items)
    return set(items) if issubclass(kind, Set) else items


def _single(edit: Any, kind: Any) -> Any:
    is_number = type(edit) in (int, float)
    if type(edit) is kind:
        return edit
    if is_number and kind in (int, float):
        return kind(edit) if kind(edit) == edit else ABSENT
    if kind is Decimal and (is_number or isinstance(edit, str)):
        return Decimal(str(edit)) if Decimal(str(edit)).is_finite() else ABSENT
    if is_number and kind is timedelta:
        return timedelta(seconds=edit)
    if not isinstance(edit, str):
        return ABSENT
    if kind in (date, datetime, time):
        return kind.fromisoformat(edit.replace("Z", "+00:00"))  # Python 3.10 reads no Z
    if kind is bytes:
        is_encoded = edit.startswith(BASE64)
        return b64decode(edit.removeprefix(BASE64), validate=True) if is_encoded else edit.encode()
    is_text = issubclass(kind, (str, *WRITTEN_AS_TEXT)) or kind.__name__ == "SecretStr"
    return kind(edit) if is_text or is_pydantic_url(kind) else ABSENT


def as_approved(edit: Any, value: Any, name: str = "it") -> Any:
    """The value, unless validation has made it differ from the edit."""
    if is_root_model(value):
        as_approved(edit, value.root, name)
    elif isinstance(edit, dict) and (fields := fields_of(value)) is not None:
        named = {str(to_json(key)): item for key, item in fields.items()}
        for key, item in edit.items():
            if key not in named:
                raise ValueError(f"it takes no {key}")
            as_approved(item, named[key], key)
    elif isinstance(edit, list) and isinstance(value, list | tuple) and len(edit) == len(value):
        for item, validated in zip(edit, value, strict=True):
            as_approved(item, validated, name)
    elif not _reads_as(edit, value):
        raise ValueError(f"its validation changes {name}")
    return value


def _reads_as(edit: Any, value: Any) -> bool:
    if same(to_json(value), edit):
        return True
    if isinstance(edit, list) and isinstance(value, Set):
        return same(sorted(edit, key=str), to_json(value))
    with suppress(*MISFITS):
        return bool(_single(edit, type(value)) == value)
    return False
