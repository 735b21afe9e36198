"""Agents built with libraries from PyPI. Each has its dangerous tool held, edited and run once."""

import pytest
from deepagents import create_deep_agent
from fastmcp import Context, FastMCP
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.mcp import MCPAdapter
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult

from hitl_site.sdk import ReviewMiddleware, guarded
from tests.agents.kit import HELLO, agent_calling, approve, final_state, tool_results
from tests.support.pages import open_page

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")

SETTLE = "Settle the invoice."
PAY = ("pay", {"amount": 5000})
HARMLESS = "{reversibility: reversible, impact: internal}"


class Model(BaseChatModel):
    """Makes its one call unless the conversation has it already, and then says "Done"."""

    call: tuple
    as_sub_agent: tuple = PAY
    _llm_type = property(lambda self: "stand-in")

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        is_sub_agent = any(message.text == SETTLE for message in messages)
        name, args = self.as_sub_agent if is_sub_agent else self.call
        has_called = any(message.type == "tool" and message.name == name for message in messages)
        has_called |= any(c["name"] == name for m in messages for c in getattr(m, "tool_calls", ()))
        calls = [] if has_called else [{"name": name, "args": args, "id": f"call_{name}"}]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done", tool_calls=calls))])


@pytest.fixture
def pay(bank):
    @tool
    def pay(amount: int) -> str:
        """Pay a supplier."""
        return bank.record(amount)

    return pay


@pytest.fixture(params=["guarded", "our middleware", "their middleware", "policy_decides"])
def gating(request, desk):
    """How the tool comes under the gate."""
    passing = ("task", "transfer_to_billing")
    desk.publish(
        f"tools: {{{', '.join(f'{name}: {HARMLESS}' for name in passing)}}}\n"
        f"agents: {{agent: {{policy_decides: {request.param == 'policy_decides'}}}}}"
    )
    return request.param


def billing_agent(gating, pay):
    middleware = {
        "our middleware": [ReviewMiddleware()],
        "their middleware": [HumanInTheLoopMiddleware({"pay": True})],
    }
    tools = [guarded(pay) if gating == "guarded" else pay]
    return create_agent(
        Model(call=PAY), tools, middleware=middleware.get(gating, []), name="billing"
    )


def check_it_is_held_edited_and_run_once(desk, bank, graph):
    run = desk.start(graph, HELLO)
    assert (desk.review(run).tool, desk.review(run).args, bank.paid) == (*PAY, [])

    run = approve(desk, run, args={"amount": 500})

    assert (final_state(desk, run)["messages"][-1]["content"], bank.paid) == ("Done", [500])
    assert (run.reviews.count(), run.actions.get(tool="pay").status) == (1, "succeeded")


@pytest.mark.parametrize("sub_agent", ["general-purpose", "billing"])
def test_deepagents(desk, bank, pay, gating, sub_agent):
    tools = [guarded(pay) if gating == "guarded" else pay]
    named = {"name": "billing", "description": "Pays.", "system_prompt": "Pay.", "tools": tools}
    agent = create_deep_agent(
        model=Model(call=("task", {"subagent_type": sub_agent, "description": SETTLE})),
        tools=tools,
        subagents=[named],
        middleware=[ReviewMiddleware()] if gating == "our middleware" else [],
        interrupt_on={"pay": True} if gating == "their middleware" else None,
    )

    check_it_is_held_edited_and_run_once(desk, bank, agent)


def test_langgraph_supervisor(desk, bank, pay, gating):
    model = Model(call=("transfer_to_billing", {}))

    check_it_is_held_edited_and_run_once(
        desk, bank, create_supervisor([billing_agent(gating, pay)], model=model)
    )


def test_langgraph_swarm(desk, bank, pay, gating):
    hand_off = create_handoff_tool(agent_name="billing")
    front = create_agent(Model(call=(hand_off.name, {})), [hand_off], name="front")

    check_it_is_held_edited_and_run_once(
        desk, bank, create_swarm([front, billing_agent(gating, pay)], default_active_agent="front")
    )


def test_mcp_tools(desk, bank, gating):
    server = FastMCP("bank")

    @server.tool
    def pay(amount: int) -> str:
        """Pay a supplier."""
        return bank.record(amount)

    async def factory():
        (remote,) = await MCPAdapter(server).list_tools()
        return billing_agent(gating, remote)

    check_it_is_held_edited_and_run_once(desk, bank, factory)


@pytest.mark.parametrize(
    ("button", "typed", "result"),
    [
        ("Send the answer", {"answer.day": "Friday"}, "Friday"),
        ("Decline", {"reason": "No"}, "decline"),
    ],
)
def test_an_mcp_servers_question_is_a_form(desk, button, typed, result):
    server = FastMCP("tables")

    @server.tool
    async def book(ctx: Context) -> str | InputRequiredResult:
        if not ctx.input_responses:
            form = {
                "type": "object",
                "properties": {"day": {"type": "string"}},
                "required": ["day"],
            }
            asked = ElicitRequestFormParams(message="Which day?", requested_schema=form)
            return InputRequiredResult(input_requests={"day": ElicitRequest(params=asked)})
        reply = ctx.input_responses["day"]
        return reply.content["day"] if reply.content else reply.action

    async def factory():
        return agent_calling(await MCPAdapter(server).list_tools(), [("book", {})])

    run = desk.start(factory, HELLO)
    page = open_page(desk.review(run))
    assert (page.text_of(".prompt"), "{" in page.text_of(".request")) == ("Which day?", False)

    page.press(button, typed)

    ((block,),) = tool_results(final_state(desk, desk.work(run)))
    assert block["text"] == result
