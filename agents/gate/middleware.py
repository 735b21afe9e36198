from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from agents.gate.guarding import guard_tool

Result = ToolMessage | Command[Any]
_REMEMBERED_TOOLS = 1_000


class ReviewMiddleware(AgentMiddleware[Any, Any, Any]):
    """Puts every tool of a `create_agent` agent under the risk policy.

    It swaps the tool for a guarded copy rather than deciding here. So a retry middleware cannot
    repeat an effect, wherever it sits. One that swaps tools too must come before this in the list.
    """

    def __init__(self) -> None:
        super().__init__()
        self._guarded: dict[int, tuple[BaseTool, BaseTool]] = {}

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        if request.tool is None:
            return _no_such_tool(request)
        return handler(request.override(tool=self._guard(request.tool)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        if request.tool is None:
            return _no_such_tool(request)
        return await handler(request.override(tool=self._guard(request.tool)))

    def _guard(self, tool: BaseTool) -> BaseTool:
        if len(self._guarded) > _REMEMBERED_TOOLS:
            self._guarded = {}
        # The tool is kept beside its copy, so that its id cannot pass to another.
        pair = self._guarded.get(id(tool)) or (tool, guard_tool(tool))
        self._guarded[id(tool)] = pair
        return pair[1]


def _no_such_tool(request: ToolCallRequest) -> ToolMessage:
    """Passed on, the call could be given a tool by a later middleware and run unguarded."""
    call = request.tool_call
    known = ", ".join(tool.name for tool in request.runtime.tools)
    return ToolMessage(
        f"Error: {call['name']} is not a valid tool, try one of [{known}].",
        tool_call_id=call["id"],
        name=call["name"],
        status="error",
    )
