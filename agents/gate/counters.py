"""Keep LangGraph's numbering steady when a replayed node skips a tool that has finished.

A node's subgraphs, tasks and interrupts find their stored results by the order in which it reaches
them. Those of a skipped tool would go to whatever came next, which would then never run.
"""

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any
from uuid import UUID

from langchain_core.runnables import ensure_config

from agents.checkpoints.callers import name_the_caller
from agents.checkpoints.running import running_graph
from agents.gate.host import Permit

Count = Callable[[], int]
_NAMES = ("subgraph_counter", "call_counter", "interrupt_counter")
_installing = Lock()


class _Switch:
    """Stands in for one of a node's counters, and counts apart inside a guarded tool."""

    def __init__(self, nodes_own: Count) -> None:
        self.nodes_own = nodes_own

    @property
    def current(self) -> Count:
        return _tools_own.get({}).get(self, self.nodes_own)

    def __call__(self) -> int:
        return self.current()


_tools_own: ContextVar[Mapping[_Switch, Count]] = ContextVar("hitl_tools_own_counters")


class Counters:
    """Those of one guarded call."""

    def __init__(self) -> None:
        self._settings = ensure_config().get("configurable", {})
        self._scratchpad: Any = self._settings.get("__pregel_scratchpad")
        self._subgraphs, self._tasks, self._interrupts = _switches(self._scratchpad)
        self._callers_interrupts = self._interrupts.current
        self.interrupts_reached = 0

    @contextmanager
    def apart(self, tool: str, permit: Permit) -> Iterator[None]:
        first = UUID(permit.key).int % 10**15
        subgraphs = itertools.count()

        def next_subgraph() -> int:
            if getattr(running_graph(), "checkpointer", None) is not True:
                return first + next(subgraphs)
            # This one finds its memory under the same number in every call of the tool.
            name_the_caller(permit.key)
            return zlib.crc32(tool.encode()) + next(subgraphs)

        own = {
            self._subgraphs: next_subgraph,
            self._tasks: itertools.count(first).__next__,
            self._interrupts: self._next_interrupt,
        }
        token = _tools_own.set({**_tools_own.get({}), **own} if permit.is_recorded else {})
        try:
            yield
        finally:
            _tools_own.reset(token)

    def _next_interrupt(self) -> int:
        """A node's answers are one list, so these cannot be numbered apart, only skipped."""
        self.interrupts_reached += 1
        return self._callers_interrupts()

    def skip_interrupts(self, count: int) -> None:
        for _ in range(count):
            # As interrupt() does, or the node's next answer would land in this one's place.
            reached, answers = self._callers_interrupts() + 1, self._scratchpad.resume
            answers.extend([None] * (reached - len(answers)))
            self._settings["__pregel_send"]([("__resume__", answers[:reached])])


def _switches(scratchpad: Any) -> list[_Switch]:
    if scratchpad is None:  # a unit test calls the tool outside any graph
        return [_Switch(int) for _ in _NAMES]
    with _installing:
        for name in _NAMES:
            if not isinstance(counter := getattr(scratchpad, name), _Switch):
                # In place, since the tool may pass on a config that it was given before now.
                object.__setattr__(scratchpad, name, _Switch(counter))
    return [getattr(scratchpad, name) for name in _NAMES]
