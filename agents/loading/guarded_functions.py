"""Find the guarded functions that a graph's nodes call themselves, without running anything."""

import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from agents.sdk.calls import GUARD, Guard, guards_in
from agents.sdk.guard import describe_tool
from approvals.policy.facts import Declaration
from approvals.values.schemas import Schema

MOST_OBJECTS, MOST_ITEMS = 20_000, 200
_INSIDE_A_RUNNABLE = ("func", "afunc", "bound", "steps", "first", "middle", "last")
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

Names = frozenset[str]  # the globals and attributes that some code mentions


def guarded_in(nodes: Iterable[Any]) -> Iterator[tuple[str, Declaration | None, Schema]]:
    """Follows the names in the project's own code. One that it misses is listed when called."""
    waiting: deque[tuple[Any, Names]] = deque((node, Names()) for node in nodes)
    seen: dict[tuple[int, Names], Any] = {}  # holding each, so that no id is used again
    while waiting and len(seen) < MOST_OBJECTS:
        found, names = waiting.popleft()
        names = _names_of(found) if type(found) is FunctionType else names
        if (id(found), names) in seen:
            continue
        seen[id(found), names] = found
        if issubclass(type(found), BaseTool):
            if guards_in(found):
                yield describe_tool(found)
        elif type(found) is not FunctionType:
            waiting += ((part, names) for part in _parts_of(found, names))
        elif isinstance(guard := vars(found).get(GUARD), Guard):
            yield guard.name, guard.declared, guard.parameters.schema
            waiting.append((guard.parameters.function, names))
        else:
            waiting += ((used, names) for used in _used_by(found, names))


def _is_own(file: str | None) -> bool:
    return bool(file) and not str(file).startswith(_LIBRARIES)


def _names_of(function: Any) -> Names:
    is_own = type(function) is FunctionType and _is_own(function.__code__.co_filename)
    return _names_in(function.__code__) if is_own else Names()


def _names_in(code: CodeType) -> Names:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(code.co_names).union(*inner)


def _used_by(function: FunctionType, names: Names) -> Iterator[Any]:
    yield vars(function).get("__wrapped__")
    if _is_own(function.__code__.co_filename):
        yield from (function.__globals__[name] for name in names & function.__globals__.keys())
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                yield cell.cell_contents


def _parts_of(value: Any, names: Names) -> list[Any]:
    """By `type`, since `isinstance` would wake a lazy object."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset, dict):
        return list(value.values() if kind is dict else value) if len(value) <= MOST_ITEMS else []
    if kind is MethodType:
        return [value.__func__, *_parts_of(value.__self__, _names_of(value.__func__))]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is partial:
        return [value.func, *value.args, *value.keywords.values()]
    if issubclass(kind, Runnable):
        return [vars(value).get(name) for name in _INSIDE_A_RUNNABLE]
    if issubclass(kind, ModuleType):
        own = vars(value) if _is_own(vars(value).get("__file__")) else {}
        return [own[name] for name in names & own.keys()]
    classes = (value if issubclass(kind, type) else kind).__mro__
    attributes = [vars(each) for each in classes if each.__module__ != "builtins"]
    with suppress(AttributeError, TypeError):
        attributes.append(object.__getattribute__(value, "__dict__"))
    return [found[name] for found in attributes for name in (names | {"__call__"}) & found.keys()]
