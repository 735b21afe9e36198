"""Read the data of objects, such as the one that a guarded method is called on.

`Account("ann").close()` and `Account("bob").close()` have equal arguments, and are two calls.
"""

import inspect
import logging
import re
import ssl
import threading
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from langchain_core.callbacks import BaseCallbackManager, BaseRunManager
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from agents.internals.names import TASK_ID
from agents.sdk.call_identity.counters import self_uses
from agents.sdk.call_identity.digests import data_in, secrets_in
from agents.sdk.call_identity.lasting import LastingObjects, closure_of, is_from_a_library
from agents.sdk.plain_json import fields_of
from agents.sdk.visits import Caller, short_hash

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
    reader = ObjectReader(caller)
    is_lasting = is_lasting or reader.lasting.name_of(owner) is not None
    return reader.state_of(owner, is_lasting, (), drops_tallies=is_lasting)


def _is_config(value: Any) -> bool:
    return isinstance(value, Mapping) and TASK_ID in (value.get("configurable") or ())


class ObjectReader:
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
        name = None if is_data(value) else self.lasting.name_of(value)
        is_lasting = is_lasting or bool(name)
        if is_lasting and is_from_a_library(type(value)) and not is_data(value):
            shown = data_in(value)  # a date or a path, or else only its type
            return [name, shown, secrets_in(value)]
        return self.state_of(value, is_lasting, above, drops_tallies)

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


def is_data(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | dict | SimpleNamespace)


def _is_tool_setting(owner: Any, name: Any) -> bool:
    is_common = name in BaseTool.model_fields or name in BaseTool.__private_attributes__
    return isinstance(owner, BaseTool) and is_common
