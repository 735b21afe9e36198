"""Read the data of the object that a guarded method is called on.

`Account("ann").close()` and `Account("bob").close()` have equal arguments, and are two calls.
"""

import inspect
import logging
import re
import ssl
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from agents.gate.identity import data_in, secrets_in
from agents.gate.visits import Caller
from agents.plain_json import fields_of

_MAX_DEPTH = 60
_MOST_ITEMS_SEARCHED = 1_000
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition)
_SAY_NOTHING_OF_WHO = (*_LOCKS, logging.Logger, ssl.SSLContext, Runtime, ToolRuntime, BaseStore)
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Unreadable(Exception):
    """It holds something, such as a connection, that could differ without our seeing it."""


def owner_data(owner: Any, caller: Caller, *, is_lasting: bool) -> Any:
    """An owner is lasting if the node did not make it, so that each visit meets the same one.

    Its own data still counts, but not the clients and connections in it, which change with use.
    """
    reader = _Reader(caller)
    return reader.state_of(owner, is_lasting or id(owner) in reader.lasting_names, ())


def closure_of(function: Any) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    return cells


class _Reader:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller

    def read(self, value: Any, is_lasting: bool, above: tuple[int, ...]) -> Any:
        if isinstance(value, _SAY_NOTHING_OF_WHO) or id(value) in above or _is_config(value):
            return None
        if value is None or isinstance(value, bool | int | float | str | bytes | re.Pattern):
            return data_in(value)
        if isinstance(value, type) or inspect.ismodule(value) or inspect.isbuiltin(value):
            return value.__name__
        if isinstance(value, Runnable) and not isinstance(value, BaseTool):
            return value.get_name()
        name = None if _is_data(value) else self.lasting_names.get(id(value))
        if (is_lasting or name) and _is_from_a_library(type(value)) and not _is_data(value):
            shown = data_in(value)  # a date or a path, or else only its type
            return [name, shown, secrets_in(value)]
        return [name, self.state_of(value, is_lasting or bool(name), above)]

    def state_of(self, value: Any, is_lasting: bool, above: tuple[int, ...]) -> Any:
        if len(above) > _MAX_DEPTH:
            raise Unreadable(type(value).__name__)

        def read(item: Any) -> Any:
            return self.read(item, is_lasting, (*above, id(value)))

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
        name = self.lasting_names.get(id(value))
        if (fields := fields_of(value)) is not None:
            private = getattr(value, "__pydantic_private__", None) or {}
            own = {k: v for k, v in {**fields, **private}.items() if not _is_tool_setting(value, k)}
            return [name, type(value).__name__, read(own)]
        return [name, type(value).__name__, read(_pickled_parts(value, is_lasting))]

    @cached_property
    def lasting_names(self) -> dict[int, str]:
        """What the nodes' functions can reach without making it: globals, cells and `self`."""
        visits = [caller.visit for caller in self.caller.lineage() if caller.visit.task]
        found: dict[str, Any] = {}
        for visit in visits:
            bound = getattr(visit.graph_nodes.get(visit.node), "bound", None)
            function = getattr(bound, "func", None) or getattr(bound, "afunc", None)
            if function := function and inspect.unwrap(function):
                found |= getattr(function, "__globals__", {})
            if function and visit is visits[-1]:  # an inner graph may be built anew in each visit
                found |= closure_of(function) if inspect.isfunction(function) else {}
                found["self"] = getattr(function, "__self__", function)
        named = list(found.items())
        return {id(value): name for name, value in reversed([*named, *_one_level_in(named)])}


def _one_level_in(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in named:
        items: Iterable[tuple[Any, Any]] = ()
        if type(value) is dict:
            items = value.copy().items()
        elif type(value) in (list, tuple):
            items = enumerate(value)
        elif inspect.ismodule(value) or not _is_from_a_library(type(value)):
            items = dict(getattr(value, "__dict__", {})).items()
        yield from ((f"{name}.{key}", item) for key, item in islice(items, _MOST_ITEMS_SEARCHED))


def _pickled_parts(value: Any, is_lasting: bool) -> Any:
    """Python's own account of an object's state, which refuses where C code holds some of it."""
    try:
        parts = value.__reduce_ex__(4)
    except Exception:
        if is_lasting:
            return getattr(value, "__dict__", None)
        raise Unreadable(type(value).__name__) from None
    if isinstance(parts, str):
        return parts
    return [list(part) if isinstance(part, Iterator) else part for part in parts[1:5]]


def _is_data(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | dict | SimpleNamespace)


def _is_config(value: Any) -> bool:
    return isinstance(value, Mapping) and "__pregel_task_id" in (value.get("configurable") or ())


def _is_tool_setting(owner: Any, name: Any) -> bool:
    is_common = name in BaseTool.model_fields or name in BaseTool.__private_attributes__
    return isinstance(owner, BaseTool) and is_common


def _is_from_a_library(cls: type) -> bool:
    try:
        return inspect.getfile(cls).startswith(_LIBRARIES)
    except (TypeError, OSError):  # built in, or of a module that was not imported by its name
        return cls.__module__.partition(".")[0] in sys.stdlib_module_names
