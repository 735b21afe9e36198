"""Read the objects that a call depends on, though a reviewer is not shown them.

`Account("ann").close()` and `Account("bob").close()` have equal arguments, and are two calls. So
are two tasks that are given `Order("A")` and `Order("B")`, or that close over them.
"""

import inspect
import logging
import re
import ssl
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from langchain_core.callbacks import BaseCallbackManager, BaseRunManager
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from agents.gate.identity import data_in, secrets_in
from agents.gate.lasting import LastingObjects, closure_of, function_of, is_from_a_library
from agents.gate.tallies import self_uses
from agents.gate.visits import Caller, short_hash
from agents.plain_json import fields_of, to_json

_MAX_DEPTH = 60
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition)
_PLUMBING = (Runtime, ToolRuntime, BaseStore, BaseCallbackManager, BaseRunManager)
_SAY_NOTHING_OF_WHO = (*_LOCKS, *_PLUMBING, logging.Logger, ssl.SSLContext)


class Unreadable(Exception):
    """It holds something, such as a connection, that could differ without our seeing it."""


def owner_data(owner: Any, caller: Caller, *, is_lasting: bool) -> Any:
    """An owner is lasting if the node did not make it, so that each visit meets the same one.

    Its own data still counts, but not its tallies, clients and connections, which change with use.
    """
    reader = _Reader(caller)
    is_lasting = is_lasting or reader.lasting.name_of(owner) is not None
    return reader.state_of(owner, is_lasting, (), drops_tallies=is_lasting)


def context_of(
    caller: Caller,
    given: Any,
    settings: Iterable[Mapping[str, Any]],
    code: Any = None,
    *,
    with_data: bool = False,
) -> Any:
    """The objects that a call is given, what its config adds to the node's, and what its code,
    a function or a graph, has closed over."""
    objects: list[Any] = []
    to_json(given, objects.append)
    added = {k: v for each in settings for k, v in _added_settings(each, caller.visit.settings)}
    parts = given if with_data else objects, added
    if not (any(parts) or code):
        return None
    reader = _ContextReader(caller)
    return [reader.read(parts, False, ()), reader.read(code, True, ())]


def _added_settings(now: Mapping[str, Any], node: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in now.items():
        if not name.startswith(("__", "checkpoint_")) and value is not node.get(name):
            yield name, value
    ours, nodes = (getattr(s.get("__pregel_runtime"), "context", None) for s in (now, node))
    if ours is not None and ours is not nodes:
        yield "", ours


def _is_config(value: Any) -> bool:
    return isinstance(value, Mapping) and "__pregel_task_id" in (value.get("configurable") or ())


class _Reader:
    def __init__(self, caller: Caller) -> None:
        self.lasting = LastingObjects(caller)
        # Each is read once, however many ways lead to it. Keeping it keeps its id from another.
        self._read: dict[tuple[int, bool, bool], tuple[Any, str]] = {}

    def read(
        self, value: Any, is_lasting: bool, above: tuple[int, ...], drops_tallies: bool = False
    ) -> Any:
        if isinstance(value, _SAY_NOTHING_OF_WHO) or id(value) in above or _is_config(value):
            return None
        if value is None or isinstance(value, bool | int | float | str | bytes | re.Pattern):
            return data_in(value)
        if isinstance(value, type) or inspect.ismodule(value) or inspect.isbuiltin(value):
            return value.__name__
        if (key := (id(value), is_lasting, drops_tallies)) not in self._read:
            data = self.read_object(value, is_lasting, above, drops_tallies)
            self._read[key] = value, short_hash(data)
        return self._read[key][1]

    def read_object(
        self, value: Any, is_lasting: bool, above: tuple[int, ...], drops_tallies: bool
    ) -> Any:
        if isinstance(value, Runnable) and not isinstance(value, BaseTool):
            return value.get_name()
        name = None if _is_data(value) else self.lasting.name_of(value)
        is_lasting = is_lasting or bool(name)
        if is_lasting and is_from_a_library(type(value)) and not _is_data(value):
            shown = data_in(value)  # a date or a path, or else only its type
            return [name, shown, secrets_in(value)]
        return self.state_of(value, is_lasting, above, drops_tallies and is_lasting)

    def state_of(
        self, value: Any, is_lasting: bool, above: tuple[int, ...], drops_tallies: bool
    ) -> Any:
        if len(above) > _MAX_DEPTH:
            return self.unreadable(value)

        def read(item: Any, drops_tallies: bool = False) -> Any:
            return self.read(item, is_lasting, (*above, id(value)), drops_tallies)

        if isinstance(value, list | tuple):
            return [read(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(read, value), key=str)
        if type(value) is dict:
            return sorted(([read(key), read(item)] for key, item in value.copy().items()), key=str)
        if inspect.isfunction(value):
            return [value.__qualname__, read(closure_of(value))]
        if inspect.ismethod(value):
            return [value.__name__, read(value.__self__)]
        parts, attributes = _parts_of(value)
        if parts is None and not is_lasting:
            parts = self.unreadable(value)
        uses = self_uses(_own_classes(value) if drops_tallies else ())
        kept = [(k, v) for k, v in attributes.items() if not uses.is_tally(k, v)]
        own = sorted(([str(k), read(v, k in uses.only_called)] for k, v in kept), key=str)
        return [self.lasting.name_of(value), type(value).__name__, read(parts), own]

    def unreadable(self, value: Any) -> Any:
        raise Unreadable(type(value).__name__)


class _ContextReader(_Reader):
    """A difference found here only has a person asked, who may say that the call is the same."""

    def read_object(
        self, value: Any, is_lasting: bool, above: tuple[int, ...], drops_tallies: bool
    ) -> Any:
        is_code = isinstance(value, Runnable) or inspect.isfunction(value)
        # What such a variable holds, the code could as well have read for itself.
        name = self.lasting.name_of(value) if is_code else self.lasting.variables.get(id(value))
        if name:
            return name
        function, above = function_of(value), (*above, id(value))
        if isinstance(value, Pregel):
            inside: Any = [value.name, {name: node.bound for name, node in value.nodes.items()}]
        elif isinstance(value, BaseMessage):  # whose ids are made up each time
            inside = [value.type, str(value.text)]
        elif isinstance(value, ToolNode):
            inside = value.tools_by_name
        elif inspect.isfunction(function):
            defaults = function.__defaults__, function.__kwdefaults__
            inside = [function.__qualname__, closure_of(function), defaults]
        elif inspect.ismethod(function):
            return [function.__name__, self.read(function.__self__, True, above, True)]
        elif isinstance(function, partial):
            inside = [function.func, function.args, function.keywords]
        else:
            return super().read_object(value, is_lasting, above[:-1], drops_tallies)
        return self.read(inside, True, above)

    def unreadable(self, value: Any) -> Any:
        return type(value).__name__


def _parts_of(value: Any) -> tuple[list[Any] | None, dict[Any, Any]]:
    """Its attributes, after whatever else it holds. That is None where C code keeps it from us."""
    if (fields := fields_of(value)) is not None:
        own = {**fields, **(getattr(value, "__pydantic_private__", None) or {})}
        return [], {name: item for name, item in own.items() if not _is_tool_setting(value, name)}
    try:
        pickled = value.__reduce_ex__(4)  # Python's own account of an object's state
    except Exception:
        return None, dict(getattr(value, "__dict__", {}))
    if isinstance(pickled, str):
        return [pickled], {}
    parts = [list(part) if isinstance(part, Iterator) else part for part in pickled[1:5]]
    has_attributes = len(parts) > 1 and type(parts[1]) is dict
    return parts, dict(parts.pop(1)) if has_attributes else {}


def _own_classes(value: Any) -> tuple[type, ...]:
    return tuple(cls for cls in type(value).__mro__ if not is_from_a_library(cls))


def _is_data(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | dict | SimpleNamespace)


def _is_tool_setting(owner: Any, name: Any) -> bool:
    is_common = name in BaseTool.model_fields or name in BaseTool.__private_attributes__
    return isinstance(owner, BaseTool) and is_common
