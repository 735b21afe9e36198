"""The LangChain tool that is now executing, and the model's call that it answers."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool

from agents.sdk.visits import Caller
from approvals.values.context_variables import set_to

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


def executing(execution: Execution) -> AbstractContextManager[None]:
    return set_to(_execution, execution)


def is_under_middleware() -> bool:
    return _every_tool.get()


def gating_every_tool() -> AbstractContextManager[None]:
    """Any tool that executes inside is gated, however deep: in a sub-agent, or swapped in."""
    return set_to(_every_tool, True)
