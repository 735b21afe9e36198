from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from agents.sdk.executions import gating_every_tool
from agents.sdk.host import current_gate

Result = ToolMessage | Command[Any]


class ReviewMiddleware(AgentMiddleware[Any, Any, Any]):
    """Puts every tool of a `create_agent` agent, and of its sub-agents, under the risk policy.

    The gate is where a tool executes, so it does not matter where this stands in the list: no
    middleware can repeat an effect, or swap in a tool that is not reviewed.
    """

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        current_gate(request.tool_call["name"])
        with gating_every_tool():
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        current_gate(request.tool_call["name"])
        with gating_every_tool():
            return await handler(request)
