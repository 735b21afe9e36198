"""The LangChain tool that is now executing, and the model's call that it answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool

from agents.sdk.visits import Caller

if TYPE_CHECKING:
    from agents.sdk.host import GraphApproval


@dataclass(frozen=True)
class Execution:
    tool: BaseTool
    caller: Caller
    call_id: str | None
    input: Any  # as given, without what LangChain injects
    token: object  # the same when middleware executes the tool again for one call
    approval: "GraphApproval | None"
    # It is one of the graph's own tools, which no node chooses or builds.
    is_fixed: bool


_execution: ContextVar[Execution | None] = ContextVar("hitl_execution", default=None)
_every_tool: ContextVar[bool] = ContextVar("hitl_every_tool", default=False)


def current_execution() -> Execution | None:
    return _execution.get()


@contextmanager
def executing(execution: Execution) -> Iterator[None]:
    token = _execution.set(execution)
    try:
        yield
    finally:
        _execution.reset(token)


def is_under_middleware() -> bool:
    return _every_tool.get()


@contextmanager
def gating_every_tool() -> Iterator[None]:
    """Any tool that executes inside is gated, however deep: in a sub-agent, or swapped in."""
    token = _every_tool.set(True)
    try:
        yield
    finally:
        _every_tool.reset(token)
