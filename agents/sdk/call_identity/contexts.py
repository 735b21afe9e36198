"""Read what a call, a task or a subgraph is given besides data: objects, config and closures.

Two tasks that are given `Order("A")` and `Order("B")`, or that close over them, are two tasks. A
difference found here has a person asked, who may say that it does not matter. To spare them, what
changes by itself is left out: the clock, tallies, and the insides of clients.
"""

import dis
import inspect
import pickle
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from agents.internals.names import RUNTIME
from agents.sdk.call_identity.counters import ADDING
from agents.sdk.call_identity.digests import data_in
from agents.sdk.call_identity.lasting import closure_of, function_of, is_from_a_library
from agents.sdk.call_identity.objects import ObjectReader, is_data
from agents.sdk.plain_json import to_json
from agents.sdk.visits import Caller

_MANY_ITEMS = 100
_JUST_NOW = 600  # seconds
_DATE_FORMATS = (
    "%Y-%m-%d",
    "%B %d, %Y",
    "%B {}, %Y",
    "%b %d, %Y",
    "%b {}, %Y",
    "%d %B %Y",
    "{} %B %Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
)
_TIME = r"(?:(?:[T ,]|at )*(\d\d?):(\d\d)[\d:.+Z-]*(?: ?([AP]M))?)?"


def context_of(
    caller: Caller,
    given: Any,
    settings: Iterable[Mapping[str, Any]],
    code: Any = None,
    *,
    with_data: bool = False,
) -> Any:
    """`settings` are `configurable`s, and `code` is the function or the graph that will run."""
    objects: list[Any] = []
    if not with_data:
        to_json(given, objects.append)
    added = {k: v for each in settings for k, v in _added_settings(each, caller.visit.settings)}
    parts = [given if with_data else objects, added, code]
    return _ContextReader(caller).read(parts, False, ()) if any(parts) else None


def _added_settings(now: Mapping[str, Any], node: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in now.items():
        if not name.startswith(("__", "checkpoint_")) and value is not node.get(name):
            yield name, value
    ours, nodes = (getattr(s.get(RUNTIME), "context", None) for s in (now, node))
    if ours is not None and ours is not nodes:
        yield "", ours


class _ContextReader(ObjectReader):
    def __init__(self, caller: Caller) -> None:
        super().__init__(caller)
        self.visit, today = caller.visit, datetime.now().astimezone()
        days = "|".join(re.escape(today.strftime(f.format(today.day))) for f in _DATE_FORMATS)
        self.today = re.compile(f"(?:{today:%A|%a})?,? ?(?:{days}){_TIME}")

    def read(
        self, value: Any, is_lasting: bool, above: tuple[int, ...], drops_tallies: bool = False
    ) -> Any:
        if value is self.visit.input or _is_now(value):  # the first is in the checkpoint
            return None
        if isinstance(value, str):
            return self.today.sub(_unless_now, value)
        if not (isinstance(value, list | dict) and len(value) > _MANY_ITEMS):
            return super().read(value, is_lasting, above, True)
        # Once a visit, though each of a thousand tasks closes over it.
        if (key := (id(value), len(value))) not in self.visit.large_values:
            self.visit.large_values[key] = value, super().read(value, is_lasting, above, True)
        return self.visit.large_values[key][1]

    def read_object(
        self, value: Any, is_lasting: bool, above: tuple[int, ...], drops_tallies: bool
    ) -> Any:
        is_code = isinstance(value, Runnable) or inspect.isfunction(value)
        # What such a variable holds, the code could as well have read for itself.
        name = self.lasting.name_of(value) if is_code else self.lasting.variables.get(id(value))
        if name:
            return name
        if (inside := _inside(value)) is not None:
            function = function_of(value)
            is_theirs = inspect.isfunction(function) and is_from_a_library(function)
            return self.read(inside, is_lasting or is_theirs, (*above, id(value)))
        # A mail or a table is read whole. A client, which changes with use, cannot be pickled.
        if not (is_lasting or is_data(value)) and is_from_a_library(type(value)):
            is_lasting = not _can_be_pickled(value)
        return super().read_object(value, is_lasting, above, drops_tallies)

    def unreadable(self, value: Any) -> Any:
        return type(value).__name__


def _inside(value: Any) -> Any:
    """The parts that say whom it is for, if it is of a kind that we know."""
    function = function_of(value)
    if isinstance(value, Pregel):
        return [value.name, {name: node.bound for name, node in value.nodes.items()}]
    if isinstance(value, ToolNode):
        return value.tools_by_name
    if isinstance(value, BaseMessage):  # without its ids, which are made up each time
        calls = getattr(value, "tool_calls", ())
        return [value.type, str(value.text), [[call["name"], call["args"]] for call in calls]]
    if isinstance(value, BasePromptTemplate):
        return data_in(dict(value))
    if inspect.isfunction(function):
        added_to = _added_to(function.__code__)
        held = {
            name: cell
            for name, cell in closure_of(function).items()
            if name not in added_to or not is_data(cell)
        }
        return [function.__qualname__, held, function.__defaults__, function.__kwdefaults__]
    if inspect.ismethod(function):
        return [function.__name__, function.__self__]
    if isinstance(function, partial):
        return [function.func, function.args, function.keywords]
    if is_from_a_library(type(value)) and isinstance(headers := _headers_of(value), Mapping):
        return [str(getattr(value, "base_url", "")), dict(headers)]  # an HTTP client
    return None


def _can_be_pickled(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


def _headers_of(value: Any) -> Any:
    attributes = getattr(value, "__dict__", {})
    return attributes.get("headers", attributes.get("_headers"))


@lru_cache(maxsize=1_000)
def _added_to(code: CodeType) -> set[str]:
    """The variables from outside that it collects its results in, and never reads."""
    steps = pairwise(dis.get_instructions(code))
    uses = [(a.argval, b.argval in ADDING) for a, b in steps if a.opcode in dis.hasfree]
    return {name for name, _ in uses} - {name for name, adds in uses if not adds}


def _unless_now(today: re.Match[str]) -> str:
    """Another time of day, such as an appointment's, stays."""
    hour, minute, half = today.groups()
    if hour is None:
        return ""
    hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    clocks = datetime.now(UTC), datetime.now().astimezone()
    ages = ((now.hour - hours) * 60 + now.minute - int(minute) for now in clocks)
    return "" if any(0 <= age * 60 < _JUST_NOW for age in ages) else today[0]


def _is_now(value: Any) -> bool:
    if isinstance(value, datetime):
        return abs(datetime.now(value.tzinfo) - value).total_seconds() < _JUST_NOW
    if isinstance(value, float) and value != round(value, 3):  # so not an amount
        return abs(time.time() - value) < _JUST_NOW or 0 <= time.monotonic() - value < 60
    return isinstance(value, date) and value == datetime.now().astimezone().date()
