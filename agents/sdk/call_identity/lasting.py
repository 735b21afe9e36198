"""Tell the objects that outlast a node, such as a module's client, from those that it makes."""

import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from langchain_core.runnables import Runnable

from agents.sdk.visits import Caller

_MOST_ITEMS_SEARCHED = 1_000
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class LastingObjects:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller

    def name_of(self, value: Any) -> str | None:
        """Where the nodes' functions find it without making it, if they do."""
        return self.variables.get(id(value)) or self._item_names.get(id(value))

    @cached_property
    def variables(self) -> dict[int, str]:
        return {id(value): name for name, value in reversed(self._found)}

    @cached_property
    def _item_names(self) -> dict[int, str]:
        return {id(value): name for name, value in reversed(list(_one_level_in(self._found)))}

    @cached_property
    def _found(self) -> list[tuple[str, Any]]:
        """Globals, `self`, and the cells of the outermost node and of the functions in those."""
        visits = [caller.visit for caller in self.caller.lineage() if caller.visit.task]
        found: dict[str, Any] = {}
        enclosed: list[tuple[str, Any]] = []
        for visit in visits:
            function = function_of(getattr(visit.graph_nodes.get(visit.node), "bound", None))
            found |= getattr(function, "__globals__", {})
            if function and visit is visits[-1]:  # an inner graph may be built anew in each visit
                enclosed = [("self", getattr(function, "__self__", function))]
        seen = set()
        for name, value in enclosed:
            if inspect.isfunction(function := function_of(value)) and function not in seen:
                seen.add(function)
                enclosed += [(f"{name}.{key}", item) for key, item in closure_of(function).items()]
        return [*found.items(), *enclosed]


def closure_of(function: Any) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    return cells


def is_from_a_library(code: type | Callable[..., Any]) -> bool:
    try:
        return inspect.getfile(code).startswith(_LIBRARIES)
    except (TypeError, OSError):  # built in, or of a module that was not imported by its name
        return code.__module__.partition(".")[0] in sys.stdlib_module_names


def function_of(value: Any) -> Any:
    """The function that was written, inside a node's runnable, a tool or a decorator."""
    if isinstance(value, Runnable):
        functions = (getattr(value, name, None) for name in ("func", "afunc", "coroutine"))
        value = next(filter(None, functions), None)
    if inspect.ismethod(value) or "__wrapped__" not in getattr(value, "__dict__", ()):
        return value
    return inspect.unwrap(value, stop=inspect.ismethod)


def _one_level_in(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in named:
        items: Iterable[tuple[Any, Any]] = ()
        if type(value) is dict:
            items = value.copy().items()
        elif type(value) in (list, tuple):
            items = enumerate(value)
        elif inspect.ismodule(value) or not is_from_a_library(type(value)):
            items = dict(getattr(value, "__dict__", {})).items()
        yield from ((f"{name}.{key}", item) for key, item in islice(items, _MOST_ITEMS_SEARCHED))
