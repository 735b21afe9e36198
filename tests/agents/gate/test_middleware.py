import pytest
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.tools import Tool, ToolException, tool

from hitl_site.sdk import ReviewMiddleware
from tests.agents.kit import HELLO, agent_calling, approve, final_state, tool_results


@pytest.fixture
def send(bank):
    @tool
    def send(amount: int) -> str:
        """Send money."""
        return bank.record(amount)

    return send


def sending(send, *middleware):
    return agent_calling([send], [("send", {"amount": 5})], middleware=middleware)


def test_a_tool_that_nobody_described_gets_a_full_review(desk, bank, send):
    run = desk.start(sending(send, ReviewMiddleware()), HELLO)

    assert (desk.review(run).tier, bank.paid) == ("full", [])
    assert tool_results(final_state(desk, approve(desk, run))) == ["paid 5"]


def test_a_tool_that_the_policy_calls_safe_runs_alone(desk, send):
    desk.publish("tools: {send: {reversibility: reversible, impact: internal}}")

    run = desk.start(sending(send, ReviewMiddleware()), HELLO)

    assert tool_results(final_state(desk, run)) == ["paid 5"]


def test_a_tool_with_one_unnamed_argument_is_gated(desk):
    shout = Tool("shout", lambda text: text.upper(), "Shout.")
    agent = agent_calling([shout], [("shout", {"__arg1": "a"})], middleware=[ReviewMiddleware()])

    run = approve(desk, desk.start(agent, HELLO), args={"text": "b"})

    assert tool_results(final_state(desk, run))[0].startswith("B")


def test_a_made_up_tool_is_an_error_for_the_model(desk, send):
    agent = agent_calling([send], [("steal", {})], middleware=[ReviewMiddleware()])

    (result,) = tool_results(final_state(desk, desk.start(agent, HELLO)))

    assert result == "Error: steal is not a valid tool, try one of [send]."


@pytest.mark.parametrize("order", [1, -1], ids=["retries inside", "retries outside"])
def test_retry_middleware_cannot_repeat_an_approved_effect(desk, bank, send, order):
    bank.after_paying = [TimeoutError("no reply")] * 3
    retries = ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False)

    run = approve(desk, desk.start(sending(send, *[ReviewMiddleware(), retries][::order]), HELLO))

    assert "no reply" in tool_results(final_state(desk, run))[0]
    assert bank.paid == [5]


def test_retry_middleware_may_repeat_a_tool_with_a_key(desk, bank):
    bank.after_paying = [TimeoutError("no reply")]
    retries = ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False)
    calls = [("pay_with_key", {"amount": 5})]

    run = desk.start(agent_calling([bank.pay_with_key], calls, middleware=[retries]), HELLO)

    assert tool_results(final_state(desk, approve(desk, run))) == ["paid 5"]
    assert (len(bank.keys), len(set(bank.keys))) == (2, 1)


def test_so_may_one_that_retries_on_an_error_message(desk, bank):
    bank.after_paying, pay = [ToolException("busy")], tool(bank.pay_with_key)
    pay.handle_tool_error = True

    @wrap_tool_call
    def again(request, handler):
        result = handler(request)
        return handler(request) if result.status == "error" else result

    agent = agent_calling([pay], [("pay_with_key", {"amount": 5})], middleware=[again])

    assert tool_results(final_state(desk, approve(desk, desk.start(agent, HELLO)))) == ["paid 5"]
    assert (len(bank.keys), len(set(bank.keys))) == (2, 1)


def test_it_works_beside_middleware_that_is_only_async(desk, bank, send):
    @wrap_tool_call
    async def passing(request, handler):
        return await handler(request)

    run = approve(desk, desk.start(sending(send, ReviewMiddleware(), passing), HELLO))

    assert (tool_results(final_state(desk, run)), bank.paid) == (["paid 5"], [5])
