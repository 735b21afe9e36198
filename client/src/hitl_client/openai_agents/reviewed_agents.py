"""Finds every tool that an agent can reach."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool

from hitl_client.client import Client
from hitl_client.errors import refuse_unreviewable
from hitl_client.openai_agents.conversations import Recorder
from hitl_client.openai_agents.reviewed_tools import ReviewedTool

A = TypeVar("A", bound=Agent[Any])
# These only find and call other tools, which are reviewed.
_HARMLESS = ("tool_search", "programmatic_tool_calling")


def reviewed(
    agent: A, client: Client, *, timeout: float | None = None, unreviewed: Collection[str] = ()
) -> A:
    """Puts every tool call to review. It changes this agent, and each one that it can reach.

    `unreviewed` names the tools other than function tools that they may have.
    """
    _Reviewer(client, timeout, unreviewed).take(agent)
    return agent


@dataclass(frozen=True)
class _Reviewer:
    client: Client
    timeout: float | None
    unreviewed: Collection[str]

    def take(self, agent: Agent[Any]) -> None:
        base: Any = getattr(agent, "_hitl_base", type(agent))

        async def get_all_tools(this: Agent[Any], run_context: RunContextWrapper[Any]) -> Any:
            tools = await base.get_all_tools(this, run_context)
            self._follow(this, tools)  # at each turn, since any of them may be new
            return [
                ReviewedTool(tool, self.client, self.timeout).copy()
                if isinstance(tool, FunctionTool)
                else tool
                for tool in tools
            ]

        # MCP tools exist only in this method's result. A subclass also carries over to clones.
        members = {"get_all_tools": get_all_tools, "_hitl_base": base, "_hitl_client": self.client}
        agent.__class__ = type(base.__name__, (base,), members)
        self._follow(agent, agent.tools)

    def reach(self, agent: Any) -> None:
        if isinstance(agent, Agent) and not hasattr(agent, "_hitl_base"):
            self.take(agent)

    def _follow(self, agent: Agent[Any], tools: Iterable[Tool]) -> None:
        others = (tool.name for tool in tools if not isinstance(tool, FunctionTool))
        refuse_unreviewable(others, [*self.unreviewed, *_HARMLESS])
        if not isinstance(agent.hooks, Recorder):
            agent.hooks = Recorder(agent.hooks)
        for tool in tools:
            if isinstance(tool, FunctionTool):
                self.reach(tool._agent_instance)
        for target in agent.handoffs:
            if not isinstance(target, Handoff):
                self.reach(target)
            elif not isinstance(target.on_invoke_handoff, _Handover):
                target.on_invoke_handoff = _Handover(target.on_invoke_handoff, self)
                self.reach(target._agent_ref and target._agent_ref())


@dataclass(frozen=True)
class _Handover:
    """A handoff may choose its agent only when it is invoked."""

    invoke: Callable[[RunContextWrapper[Any], str], Awaitable[Any]]
    reviewer: _Reviewer

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Any:
        agent = await self.invoke(context, arguments)
        self.reviewer.reach(agent)
        return agent
