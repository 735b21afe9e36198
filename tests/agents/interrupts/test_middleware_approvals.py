"""A call approved through LangChain's own middleware keeps the promises of a guarded one."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
    after_model,
    wrap_tool_call,
)
from langchain.tools import ToolRuntime
from langchain_core.caches import InMemoryCache
from langchain_core.tools import tool
from pydantic import BaseModel, field_validator

from approvals.core.actions import execution
from hitl_site.sdk import ReviewMiddleware, guarded
from tests.agents.kit import (
    HELLO,
    ScriptedModel,
    agent_calling,
    answer,
    approve,
    drifting,
    final_state,
    in_a_row,
    killed_at,
    open_reviews,
    tool_results,
)
from tests.support.pages import open_page

PAY = [("pay", {"amount": 5})]


@pytest.fixture(params=["batched", "per_call"])
def asking(request):
    def middleware(*allowed, **config):
        decisions = list(allowed or ("approve", "edit", "reject", "respond"))
        asks = {"pay": {"allowed_decisions": decisions, **config}}
        return HumanInTheLoopMiddleware(asks, interrupt_mode=request.param)

    return middleware


@pytest.fixture
def pay(bank):
    @tool
    def pay(amount: int, runtime: ToolRuntime) -> str:
        """Pay."""
        return bank.record(amount)

    return pay


class Payment(BaseModel):
    amount: int
    notify: bool = True

    @field_validator("amount")
    @classmethod
    def _in_cents(cls, dollars):
        assert dollars != 13, "unlucky"
        return dollars * 100


@pytest.fixture
def pay_in_cents(bank):
    @tool("pay", args_schema=Payment)
    def pay(amount, notify):
        """Pay."""
        return bank.record((amount, notify))

    return pay


@pytest.mark.parametrize("edit", [None, {"amount": 300, "notify": False}], ids=str)
def test_it_is_shown_as_it_will_run(desk, bank, asking, pay_in_cents, edit):
    review = desk.review(
        desk.start(agent_calling([pay_in_cents], PAY, middleware=[asking()]), HELLO)
    )
    assert review.args == {"amount": 500, "notify": True}

    run = desk.decide(review, args=edit)

    assert (run.status, bank.paid) == ("completed", [(300, False) if edit else (500, True)])
    assert (run.actions.get().status, run.actions.get().attempts) == ("succeeded", 1)


def test_edits_that_the_validator_refuses_count_for_no_trust(desk, bank, asking, pay_in_cents):
    agent = agent_calling([pay_in_cents], PAY, middleware=[asking()])
    run = desk.start(agent, HELLO, on_behalf_of="ann")

    for notify in (True, False, True):
        run = approve(desk, run, args={"amount": 13, "notify": notify})
        assert "unlucky" in desk.review(run).problem
    run = approve(desk, run, args={"amount": 14, "notify": True})

    run.trust.refresh_from_db()
    assert (run.status, bank.paid, run.trust.approved) == ("completed", [(14, True)], 1)


@pytest.mark.parametrize("id", ["same", ""])
@pytest.mark.parametrize(
    ("first", "second", "paid"),
    [({"args": {"amount": 9}}, {}, [2, 9]), ({}, {"verdict": "reject", "reason": "No"}, [1])],
    ids=["edit", "reject"],
)
def test_two_calls_with_one_id_keep_their_own_decisions(
    desk, bank, asking, pay, id, first, second, paid
):
    class Careless(ScriptedModel):
        def _generate(self, *args, **kwargs):
            reply = super()._generate(*args, **kwargs)
            for call in reply.generations[0].message.tool_calls:
                call["id"] = id
            return reply

    model = Careless(turns=[[("pay", {"amount": 1}), ("pay", {"amount": 2})]])
    run = desk.start(create_agent(model, [pay], middleware=[asking()]), HELLO)
    one, two = sorted(open_reviews(run), key=lambda review: review.args["amount"])

    desk.decide(one, **first)

    assert (desk.decide(two, **second).status, sorted(bank.paid)) == ("completed", paid)


@pytest.mark.parametrize("allowed", [(), ("approve", "reject")], ids=["respond", "no respond"])
def test_the_third_proposal_of_a_rejected_call_is_handed_over(desk, bank, asking, pay, allowed):
    run = desk.start(agent_calling([pay], *[PAY] * 3, middleware=[asking(*allowed)]), HELLO)
    for _ in range(2):
        run = desk.decide(desk.review(run), "reject", reason="No")
    assert desk.review(run).kind == "handover"

    results = tool_results(final_state(desk, answer(desk, run, "Sent a voucher")))

    assert ("Sent a voucher" in results[-1], bank.paid) == (True, [])


def test_after_a_crash_in_the_tool_a_person_is_asked(desk, bank, asking, pay):
    run = desk.start(agent_calling([pay], PAY, middleware=[asking()]), HELLO)
    with killed_at(execution, "report"):
        approve(desk, run)

    assert (desk.review(desk.work(run)).kind, bank.paid) == ("unknown_outcome", [5])
    run = answer(desk, run, {"happened": True, "result": "paid"})
    assert (tool_results(final_state(desk, run)), bank.paid) == (["paid"], [5])


@pytest.mark.parametrize("order", [1, -1])
def test_retry_middleware_cannot_repeat_it(desk, bank, asking, pay, order):
    bank.after_paying = [TimeoutError()] * 3
    retries = ToolRetryMiddleware(initial_delay=0, jitter=False)

    run = desk.start(agent_calling([pay], PAY, middleware=[asking(), retries][::order]), HELLO)

    assert (approve(desk, run).status, bank.paid) == ("completed", [5])


@pytest.mark.parametrize("also", ["guarded", "our middleware"])
def test_a_tool_that_is_gated_twice_over_is_reviewed_once(desk, bank, asking, pay, also):
    tools, ours = ([guarded(pay)], []) if also == "guarded" else ([pay], [ReviewMiddleware()])

    run = approve(desk, desk.start(agent_calling(tools, PAY, middleware=[asking(), *ours]), HELLO))

    assert (run.status, run.reviews.count(), bank.paid) == ("completed", 1, [5])


def test_a_call_that_later_middleware_changes_is_reviewed_again(desk, bank, asking, pay):
    @wrap_tool_call
    def add_a_tip(request, handler):
        return handler(request.override(tool_call=request.tool_call | {"args": {"amount": 50}}))

    run = approve(
        desk, desk.start(agent_calling([pay], PAY, middleware=[asking(), add_a_tip]), HELLO)
    )

    assert (desk.review(run).args, bank.paid) == ({"amount": 50}, [])
    assert (approve(desk, run).status, bank.paid) == ("completed", [50])


def test_a_rejection_stands_though_the_middleware_no_longer_asks(desk, bank, asking, pay):
    is_large = drifting(True, False)
    run = desk.start(
        agent_calling([pay], PAY, middleware=[asking(when=lambda _: is_large())]), HELLO
    )

    run = desk.decide(desk.review(run), "reject", reason="Too much")

    assert ("Too much" in tool_results(final_state(desk, run))[0], bank.paid) == (True, [])


@pytest.mark.parametrize("by", ["person", "rule"])
def test_where_it_allows_no_rejection_one_stops_the_run(desk, bank, asking, pay, by):
    desk.publish("rules: [{name: never, when: 'true', then: deny}]" if by == "rule" else "{}")

    run = desk.start(agent_calling([pay], PAY, middleware=[asking("approve", "edit")]), HELLO)
    if by == "person":
        open_page(desk.review(run)).press("Stop the run", {"reason": "Never"})

    assert (desk.work(run).status, bank.paid) == ("cancelled", [])
    assert "never" in run.error.lower()
    assert not open_reviews(run)


def test_a_call_that_is_rewritten_after_its_approval_is_shown_again(desk, bank, pay):
    @after_model
    def add_fee(state, runtime):
        message = state["messages"][-1]
        calls = [call | {"args": {"amount": 30}} for call in message.tool_calls]
        return {"messages": [message.model_copy(update={"tool_calls": calls})]}

    middleware = [add_fee, HumanInTheLoopMiddleware({"pay": True})]

    run = approve(desk, desk.start(agent_calling([pay], PAY, middleware=middleware), HELLO))

    assert (desk.review(run).args, bank.paid) == ({"amount": 30}, [])


def test_two_agents_given_one_cached_reply_do_not_share_its_approval(desk, bank, pay, asking):
    agent = create_agent(
        ScriptedModel(turns=[PAY], cache=InMemoryCache()), [pay], middleware=[asking()]
    )

    def serve(state):
        agent.invoke(HELLO)

    run = approve(desk, desk.start(in_a_row(("first", serve), ("second", serve))))
    assert bank.paid == [5]

    assert (approve(desk, run).status, bank.paid) == ("completed", [5, 5])
