"""Keep a tool's return value or exception, so that a replayed node gets it again."""

import dataclasses
import json
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import reduce
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel

from agents.plain_json import to_json

_OUTSIDE_VARS = ("errno", "strerror", "filename", "filename2")  # those of an OSError


def pack_value(value: Any) -> bytes:
    try:
        kind, data = JsonPlusSerializer().dumps_typed(value)
        types = sorted(set(_types_in(value)))
    except (TypeError, RecursionError):
        kind, data, types = "json", json.dumps(to_json(value)).encode(), []
    header = {"kind": kind, "types": types, "tuple": type(value) is tuple}
    return json.dumps(header).encode() + b"\n" + data


def unpack_value(packed: bytes) -> Any:
    first_line, _, data = packed.partition(b"\n")
    header = json.loads(first_line)
    if header["kind"] == "json":
        return json.loads(data)
    # Only data classes that this process has already imported: never arbitrary code.
    allowed = [tuple(name) for name in header["types"] if _is_data_class(_loaded(*name))]
    value = JsonPlusSerializer(allowed_msgpack_modules=allowed).loads_typed((header["kind"], data))
    return tuple(value) if header["tuple"] else value


def pack_error(error: Exception) -> bytes:
    classes = [(cls.__module__, cls.__qualname__) for cls in type(error).__mro__]
    builtin = {name: getattr(error, name, None) for name in _OUTSIDE_VARS}
    attrs = {name: value for name, value in builtin.items() if value is not None} | vars(error)
    details = {"classes": classes, "args": error.args, "text": str(error), "attrs": attrs}
    return json.dumps(to_json(details)).encode()


def unpack_error(packed: bytes) -> Exception:
    """An exception that the same `except` clauses catch. Its own __init__ is not run."""
    details = json.loads(packed)
    for qualified in details["classes"]:
        cls = _loaded(*qualified)
        if isinstance(cls, type) and issubclass(cls, Exception):
            try:
                error = cls.__new__(cls)
            except TypeError:
                continue
            error.args = tuple(details["args"] or [details["text"]])
            vars(error).update(details["attrs"])
            if isinstance(error, OSError):
                for name in details["attrs"].keys() & _OUTSIDE_VARS:
                    setattr(error, name, details["attrs"][name])
            return error
    return RuntimeError(details["text"])


def _loaded(module: str, name: str) -> Any:
    return reduce(
        lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(module)
    )


def _is_data_class(cls: Any) -> bool:
    return isinstance(cls, type) and (
        issubclass(cls, BaseModel | Enum)
        or dataclasses.is_dataclass(cls)
        or hasattr(cls, "_fields")
    )


def _types_in(value: Any) -> Iterator[tuple[str, str]]:
    if _is_data_class(type(value)):
        yield type(value).__module__, type(value).__name__
    children: Any = ()
    if isinstance(value, BaseModel | Mapping):
        children = dict(value).values()
    elif dataclasses.is_dataclass(value):
        children = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, list | tuple | set | frozenset):
        children = value
    for child in children:
        yield from _types_in(child)
