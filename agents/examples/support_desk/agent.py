"""A support agent for the simulated shop: a model, its tools and one line of middleware."""

from typing import Any

from langchain.agents import create_agent
from langgraph.pregel import Pregel

from agents.examples.language_model import configured_model
from agents.examples.support_desk.offline.model import OfflineModel
from agents.examples.support_desk.tools import TOOLS
from hitl_site.sdk import ReviewMiddleware

INSTRUCTIONS = """\
You work at the support desk of an online shop, and are talking to a customer.
Look an order up before you act on it, and never refund more than is left of it.
Send an email only when the customer asks for one.
A supervisor may change or reject a tool call. Tell the customer what the tool's result says
happened, not what you asked for. After a rejection, follow the reason and do not repeat the call.
When a fact is missing, ask a supervisor. When no tool fits, hand over to one.
"""


def build_graph() -> Pregel[Any, Any, Any, Any]:
    return create_agent(
        configured_model() or OfflineModel(),
        TOOLS,
        system_prompt=INSTRUCTIONS,
        middleware=[ReviewMiddleware()],
    )


graph = build_graph()
