"""A hosted call waits for its second opinion, however it reaches the gate."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.types import interrupt

from approvals.core.locks import locked_run
from approvals.core.runs.wakeups import wake
from approvals.models import Action, Review
from hitl_site.sdk import ReviewMiddleware, guarded
from tests.agents.kit import (
    HELLO,
    agent_calling,
    approve,
    drifting,
    in_a_row,
    returning,
    tool_results,
)
from tests.support.model_server import saying
from tests.support.opinions import EXEMPTION, SENDING_BACK, let_a_worker_ask, policy
from tests.support.pages import open_page

TURNS = [("look_up", {})], [("refund", {"amount": 20})]


@pytest.fixture
def paid(desk, model):
    desk.publish(policy(EXEMPTION, SENDING_BACK))
    return []


def shop(paid, way):
    @tool
    def look_up() -> str:
        """Look the order up."""
        return "status: lost"

    def refund(amount: int) -> str:
        """Refund."""
        paid.append(amount)
        return "refunded"

    async def refund_later(amount: int) -> str:
        """Refund."""
        return refund(amount)

    tools, middleware = {
        "guarded": ([tool(guarded()(refund))], []),
        "async": ([guarded()(tool("refund")(refund_later))], []),
        "middleware": ([tool(refund)], [ReviewMiddleware()]),
        "langchain": ([tool(refund)], [HumanInTheLoopMiddleware({"refund": True})]),
    }.get(way, ([tool(refund)], []))
    agent = agent_calling([look_up, *tools], *TURNS, middleware=middleware)
    return in_a_row(("inner", agent), state=MessagesState) if way == "subgraph" else agent


@pytest.mark.parametrize("p_wrong", [0, 0.5, 1])
@pytest.mark.parametrize(
    "way", ["guarded", "async", "middleware", "langchain", "unchanged", "subgraph"]
)
def test_it_runs_waits_or_goes_back_with_the_reason(desk, model, paid, way, p_wrong):
    model.reply = saying(p_wrong, "The order is lost. [3]")
    run = desk.start(shop(paid, way), HELLO)
    assert (run.status, paid, Review.objects.count()) == ("waiting", [], 0)

    let_a_worker_ask()
    run = desk.work(run)

    assert ("Hello" in model.sent, model.sent.count("status: lost")) == (True, 1)
    if p_wrong == 0.5:
        page = open_page(desk.review(run))
        anchor = page.html.select_one("#opinion a")["href"]
        assert (paid, page.text_of(anchor)) == ([], "status: lost")
        run = approve(desk, run)
    result = tool_results(desk.state(run))[-1]
    assert (run.status, len(model.requests)) == ("completed", 1)
    assert (paid, "The order is lost." in result) == (([], True) if p_wrong == 1 else ([20], False))


def test_a_graph_that_asks_for_itself_gets_no_yes_while_the_opinion_is_awaited(desk, model, paid):
    request = {"action_request": {"action": "refund", "args": {"amount": 20}}}
    config = {"config": {"allow_accept": True, "allow_ignore": True, "allow_respond": True}}
    run = desk.start(returning(lambda: interrupt([request | config])[0]["type"]))
    assert (run.status, Review.objects.count()) == ("waiting", 0)

    model.reply = saying(0)
    let_a_worker_ask()

    assert desk.state(desk.work(run))["result"] == "accept"


def test_it_does_not_pass_what_the_graphs_own_code_wants_approved(desk, model, paid):
    desk.publish(policy(EXEMPTION).replace("'agent'", "'other'"))
    model.reply, run = saying(0), desk.start(shop(paid, "langchain"), HELLO)
    let_a_worker_ask()
    assert (desk.review(desk.work(run)).raised_by_graph, paid) == (True, [])


def test_it_does_not_pass_what_may_be_a_repeat(desk, model, paid, bank):
    amount, model.reply = drifting(20, 30), saying(0)
    run = desk.start(returning(lambda: bank.pay(amount())))
    for _ in range(2):
        let_a_worker_ask()
        run = desk.work(run)

    assert (bank.paid, desk.review(run).left_out) == ([], [Action.objects.first()])


def test_a_tool_is_not_restarted_while_a_call_inside_it_waits(desk, model, paid, bank):
    @guarded(reversibility="reversible", impact="internal")
    def outer():
        return bank.pay(20)

    model.reply = saying(0.5)
    run = desk.start(returning(outer))
    with locked_run(run.pk) as locked:
        wake(locked)  # as a decision on a parallel branch would
    run = desk.work(run)
    assert Review.objects.count() == 0

    let_a_worker_ask()
    assert desk.review(desk.work(run)).tool == "pay"
