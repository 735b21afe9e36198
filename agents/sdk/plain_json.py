"""Turn what graphs hold into plain JSON, for people to read and rules to match."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

MAX_DEPTH = 100


def to_json(value: Any, unknown: Callable[[Any], Any] = repr, depth: int = 0) -> Any:
    """`unknown` stands in for an object that has no JSON form."""

    def inner(item: Any) -> Any:
        return to_json(item, unknown, depth + 1)

    if isinstance(value, Enum):
        return inner(value.value)
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float | Decimal):
        return _number(value)
    if depth > MAX_DEPTH:
        return unknown("…")
    if is_array(value):
        return _array(value, inner)
    if (fields := fields_of(value)) is not None:
        return {str(inner(key)): inner(item) for key, item in fields.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    return _other(value, unknown)


def is_array(value: Any) -> bool:
    """An array or a single number of NumPy's, PyTorch's or JAX's."""
    return hasattr(type(value), "tolist") and hasattr(type(value), "dtype")


def _array(value: Any, inner: Callable[[Any], Any]) -> Any:
    if getattr(value.dtype, "kind", "") in ("M", "m"):  # tolist() would give nanoseconds
        return [inner(item) for item in value] if value.shape else str(value)
    plain = value.tolist()
    return str(plain) if is_array(plain) else inner(plain)  # a long double fits no float


def _other(value: Any, unknown: Callable[[Any], Any]) -> Any:
    if hasattr(value, "__next__"):
        return unknown(value)  # reading an iterator would use it up
    try:
        return to_jsonable_python(value, bytes_mode="base64")
    except PydanticSerializationError:
        return unknown(value)


def _number(value: float | Decimal) -> float | str:
    """Text, for what a JSON number cannot hold."""
    exact = math.isfinite(value) and (
        isinstance(value, float) or Decimal(repr(float(value))) == value
    )
    return float(value) if exact else str(value)


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else None


def attributes_of(value: Any) -> dict[str, Any]:
    slots = (name for cls in type(value).__mro__ for name in getattr(cls, "__slots__", ()))
    in_slots = {n: getattr(value, n) for n in slots if not n.startswith("__") and hasattr(value, n)}
    return dict(getattr(value, "__dict__", {})) | in_slots
