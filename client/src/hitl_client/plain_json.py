"""Python values as the JSON that reviewers read and rules match."""

import dataclasses
import json
import math
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID

MAX_DEPTH = 56  # the site reads 64 levels, and the request adds some
WRITTEN_AS_TEXT = (UUID, PurePath, IPv4Address, IPv4Network, IPv6Address, IPv6Network)

BASE64 = "base64:"  # starts bytes that are not text
ABSENT: Any = object()

Unknown = Callable[[str], Any]


def _refuse(what: str) -> Any:
    raise TypeError(f"{what} cannot be shown to a reviewer")


def to_json(value: Any, unknown: Unknown = _refuse, parents: tuple[int, ...] = ()) -> Any:
    """`unknown` gets a description of any part that has no faithful form."""

    def inner(item: Any) -> Any:
        return to_json(item, unknown, (*parents, id(value)))

    if isinstance(value, Enum):
        return inner(value.value)
    if is_root_model(value):
        return inner(value.root)
    if is_secret(value) and unknown is _refuse:  # in an argument, whose name tells the site
        return inner(value.get_secret_value())
    if len(parents) > MAX_DEPTH or id(value) in parents:
        return unknown("data nested this deeply")
    if (fields := fields_of(value)) is not None:
        shown = {as_text(inner(key)): inner(item) for key, item in fields.items()}
        return shown if len(shown) == len(fields) else unknown("a dict whose keys read alike")
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    return _single(value, unknown)


def _single(value: Any, unknown: Unknown) -> Any:
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float | Decimal):
        if Decimal(value).is_nan():
            return unknown(f"the number {value}")
        is_exact = isinstance(value, float) or Decimal(repr(float(value))) == value
        return float(value) if is_exact and math.isfinite(value) else str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return _bytes_as_text(value)
    if isinstance(value, WRITTEN_AS_TEXT) or is_pydantic_url(type(value)):
        return str(value)
    return unknown(f"an object of type {type(value).__name__}")


def _bytes_as_text(value: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if not (text := value.decode()).startswith(BASE64):
            return text
    return BASE64 + b64encode(value).decode()


def is_secret(value: Any) -> bool:
    return hasattr(type(value), "get_secret_value")


def is_model(value: Any) -> bool:
    return hasattr(type(value), "model_fields")


def is_model_of_either_version(value: Any) -> bool:
    return hasattr(type(value), "__fields_set__")


def is_root_model(value: Any) -> bool:
    return getattr(type(value), "__pydantic_root_model__", False)


def input_names(kind: Any) -> dict[str, str]:
    """For each field of a Pydantic model, the name that its JSON Schema has."""
    if not hasattr(kind, "model_fields"):
        return {name: field.alias for name, field in kind.__fields__.items()}
    names = {}
    for name, field in kind.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        names[name] = next((alias for alias in aliases if isinstance(alias, str)), name)
    return names


def is_pydantic_url(kind: type) -> bool:
    return kind.__module__.startswith("pydantic") and hasattr(kind, "unicode_string")


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    if is_model_of_either_version(value):  # not `model_dump`, which can leave fields out
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else None


def described(value: Any) -> Any:
    """For results and conversations, which are only read."""
    return to_json(value, lambda what: f"[{what}]")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(described(value), ensure_ascii=False)


def shortened(value: Any, limit: int) -> Any:
    plain = described(value)
    if len(json.dumps(plain)) <= limit:
        return plain
    return cut(as_text(plain), limit // 12)  # JSON takes up to 12 bytes for a character


def cut(value: Any, length: int) -> Any:
    """With every text in it cut to this length."""
    if isinstance(value, dict):
        return {key: cut(item, length) for key, item in value.items()}
    if isinstance(value, list):
        return [cut(item, length) for item in value]
    if isinstance(value, str) and len(value) > length:
        return f"{value[:length]} [{len(value) - length:,} more characters left out]"
    return value


def same(one: Any, other: Any) -> bool:
    """As JSON, where 1 is 1.0 but is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
