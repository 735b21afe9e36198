"""Keep a tool's return value or exception, so that a replayed node gets it again.

It comes back as what it was, or not at all. A `requests.Response` that came back as text would be
true where it had been false, so in its place there is an object that raises on any use.
"""

import base64
import dataclasses
import json
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from enum import Enum
from functools import reduce
from typing import Any, NoReturn

from langchain_core.messages.base import TextAccessor
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import ParentCommand
from langgraph.types import Send
from pydantic import BaseModel

from agents.sdk.plain_json import attributes_of, is_array, to_json

_REPR = re.compile(r"<.*>|[\w.]+\(.*\)", re.DOTALL)
_OUTSIDE_VARS = ("errno", "strerror", "filename", "filename2")  # those of an OSError
_SEQUENCES = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES = {kind.__name__: kind for kind in (list, set, dict, int, float, str)}
_USES = (  # noqa: SIM905
    "getattribute setattr bool len iter contains getitem setitem call enter aenter await aiter "
    "str repr format bytes int float index hash eq ne lt le gt ge add radd sub rsub mul rmul "
    "truediv rtruediv or ror and rand neg abs round next fspath"
).split()


class ResultNotKept(RuntimeError):
    pass


def pack_value(value: Any, *, for_model: bool = False, besides: Any = None) -> bytes:
    """A model reads only the text of a result, so that is kept where the result cannot be."""
    writer = _Writer()
    tree = writer.whole(value)
    if for_model and writer.has_lost:
        is_pair = type(value) is tuple and len(value) == 2
        tree = writer.whole((str(value[0]), value[1]) if is_pair else str(value))
    return f"{json.dumps(_header(besides))}\n{json.dumps(tree)}".encode()


def pack_exactly(value: Any) -> bytes | None:
    writer = _Writer()
    tree = writer.whole(value)
    return None if writer.has_lost else f"{json.dumps(_header())}\n{json.dumps(tree)}".encode()


def _header(besides: Any = None) -> dict[str, Any]:
    return {"kind": "tree"} | ({"besides": _Writer().whole(besides)} if besides else {})


def unpack_besides(packed: bytes, tool: str) -> Any:
    """What was stored beside a value or an error."""
    return _read(json.loads(packed.partition(b"\n")[0]).get("besides"), tool)


def unpack_value(packed: bytes, tool: str) -> Any:
    first_line, _, data = packed.partition(b"\n")
    header = json.loads(first_line)
    if header["kind"] == "tree":
        return _read(json.loads(data), tool)
    # The other kinds are those that release 0.1 stored.
    if header["kind"] == "json":
        return _without_reprs(json.loads(data), tool)
    allowed = [tuple(name) for name in header["types"] if _is_data_class(_loaded(*name))]
    value = JsonPlusSerializer(allowed_msgpack_modules=allowed).loads_typed((header["kind"], data))
    return tuple(value) if header["tuple"] else value


def _without_reprs(value: Any, tool: str) -> Any:
    """Some object in it was stored as its `repr`. If we cannot see which, none of it is given."""
    found = []

    def read(item: Any) -> Any:
        if isinstance(item, str) and _REPR.fullmatch(item):
            found.append(item)
            return _not_kept(tool, "object")
        if isinstance(item, dict):
            return {key: read(part) for key, part in item.items()}
        return list(map(read, item)) if isinstance(item, list) else item

    kept = read(value)
    return kept if found else _not_kept(tool, "value")


def pack_error(error: Exception, besides: Any = None) -> bytes:
    classes = [(cls.__module__, cls.__qualname__) for cls in type(error).__mro__]
    builtin = {name: getattr(error, name, None) for name in _OUTSIDE_VARS}
    attrs = {name: value for name, value in builtin.items() if value is not None} | vars(error)
    writer = _Writer()
    args = writer.whole(list(error.args))
    kept = {"args": [] if writer.has_lost else args, "attrs": writer.whole(attrs)}
    return json.dumps({**_header(besides), "classes": classes, "text": str(error), **kept}).encode()


def unpack_error(packed: bytes, tool: str) -> Exception:
    """An exception that the same `except` clauses catch. Its own __init__ is not run."""
    details = json.loads(packed)
    args, attrs = details["args"], details["attrs"]
    if details.get("kind") == "tree":
        args, attrs = _read(args, tool), _read(attrs, tool)
    for qualified in details["classes"]:
        cls = _loaded(*qualified) or _defined_in_a_function(*qualified)
        if isinstance(cls, type) and issubclass(cls, Exception):
            try:
                error = cls.__new__(cls)
            except TypeError:
                continue
            error.args = tuple(args or [details["text"]])
            vars(error).update(attrs)
            if isinstance(error, OSError):
                for name in attrs.keys() & _OUTSIDE_VARS:
                    setattr(error, name, attrs[name])
            return error
    return RuntimeError(details["text"])


class _Writer:
    """JSON's own values stand for themselves, and any other is `{kind: content}`."""

    has_lost = False

    def whole(self, value: Any) -> Any:
        try:
            return self.write(value)
        except RecursionError:
            return self._lost(value)

    def write(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self.write(item) for item in value]
        if kind in _SEQUENCES.values() and getattr(value, "maxlen", None) is None:
            return {kind.__name__: self.write(list(value))}
        if kind in _MAPPINGS.values():
            return {kind.__name__: [[self.write(k), self.write(v)] for k, v in value.items()]}
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            return {"defaultdict": [value.default_factory.__name__, self.write(dict(value))]}
        name = [kind.__module__, kind.__qualname__]
        if _is_data_class(kind) and _loaded(*name) is kind:
            return {"object": [name, self.write(_state_of(value))]}
        return _serialized(value) or self._lost(value)

    def _lost(self, value: Any) -> Any:
        self.has_lost = True
        return {"lost": type(value).__name__}


def _read(tree: Any, tool: str) -> Any:
    if isinstance(tree, list):
        return [_read(item, tool) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_read(content, tool))
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(_read(content, tool)))
    if kind == "defaultdict":
        return defaultdict(_FACTORIES[content[0]], _read(content[1], tool))
    if kind == "serialized":
        return _deserialized(*content)
    # Only data classes that this process has already imported: never arbitrary code.
    if kind == "object" and _is_data_class(cls := _loaded(*content[0])):
        return _from_state(cls, _read(content[1], tool))
    return _not_kept(tool, content if kind == "lost" else content[0][1])


def _state_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, TextAccessor):  # a message's `text`
        return str(value)
    if isinstance(value, tuple | ParentCommand):
        return list(value if isinstance(value, tuple) else value.args)
    if isinstance(value, BaseModel):
        return value.__getstate__()
    return attributes_of(value)


def _from_state(cls: Any, state: Any) -> Any:
    """Rebuild an object without its validators, which might convert a value twice."""
    if issubclass(cls, Enum | TextAccessor):
        return cls(state)
    if issubclass(cls, tuple | ParentCommand):
        return cls(*state)
    value = object.__new__(cls)
    if isinstance(value, BaseModel):
        value.__setstate__(state)
    else:
        for name, item in state.items():
            object.__setattr__(value, name, item)
    return value


def _serialized(value: Any) -> Any:
    """Dates, decimals, arrays and the like, if LangGraph's serializer gives them back unchanged."""
    if is_array(value) and type(value).__module__ == "numpy" and not value.shape:
        return (
            {"serialized": ["number", value.dtype.str, to_json(value)]}
            if value.dtype.kind in "biuf"
            else None
        )
    with suppress(Exception):
        kind, data = JsonPlusSerializer().dumps_typed(value)
        content = [kind, base64.b64encode(data).decode()]
        back = _deserialized(*content)
        if type(back) is type(value) and to_json(back) == to_json(value):
            return {"serialized": content}
    return None


def _deserialized(kind: str, *content: Any) -> Any:
    if kind == "number":
        import numpy

        return numpy.dtype(content[0]).type(content[1])
    serializer = JsonPlusSerializer(allowed_msgpack_modules=None)
    return serializer.loads_typed((kind, base64.b64decode(content[0])))


def _not_kept(tool: str, kind: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise ResultNotKept(
            f"{tool} has already run, and the {kind} that it made could not be kept while the "
            "run waited. Make the tool return data, such as a dict or a dataclass."
        )

    # Its name is for the errors of code that only looks at its type, as a checkpoint does.
    name = f"the {kind} from {tool}, which could not be kept while the run waited"
    return type(name, (), {f"__{use}__": refuse for use in _USES})()


def _loaded(module: str, name: str) -> Any:
    return reduce(
        lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(module)
    )


def _defined_in_a_function(module: str, name: str) -> Any:
    """The latest such exception class, since each call of the function defines another."""
    classes: list[type] = [Exception]
    for cls in classes:
        classes += type.__subclasses__(cls)
    named = [cls for cls in classes if (cls.__module__, cls.__qualname__) == (module, name)]
    return named[-1] if named else None


def _is_data_class(cls: Any) -> bool:
    return isinstance(cls, type) and (
        issubclass(cls, BaseModel | Enum | Send | ParentCommand | TextAccessor)
        or dataclasses.is_dataclass(cls)
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )
