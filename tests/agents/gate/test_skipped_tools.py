"""A replayed node skips a tool that has finished. What it held must pass to nobody else."""

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.types import interrupt

from approvals.core import kill_switch
from hitl_site.sdk import ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve,
    approve_all,
    final_state,
    in_a_row,
    open_reviews,
    retry,
    returning,
    side_by_side,
    tool_results,
)
from tests.support.desk import user


@pytest.fixture
def ledger_entry(bank):
    return in_a_row(("enter", lambda state: {"result": bank.record(state["amount"])}))


@pytest.mark.parametrize("through", ["subgraph", "task"])
def test_each_approved_call_reaches_its_own_subgraph_or_task(desk, bank, ledger_entry, through):
    record = task(lambda amount: bank.record(amount), name="record")

    @guarded()
    def pay(amount: int):
        if through == "task":
            return record(amount).result()
        return ledger_entry.invoke({"amount": amount})["result"]

    run = approve_all(desk, desk.start(returning(lambda: [pay(1), pay(2), pay(3)])))

    assert final_state(desk, run)["result"] == ["paid 1", "paid 2", "paid 3"]
    assert bank.paid == [1, 2, 3]


@pytest.mark.parametrize("through", ["subgraph", "task"])
def test_so_does_an_async_call(desk, bank, ledger_entry, through):
    @task
    async def record(amount):
        return bank.record(amount)

    @guarded()
    async def pay(amount: int):
        if through == "task":
            return await record(amount)
        return (await ledger_entry.ainvoke({"amount": amount}))["result"]

    async def node(state):
        return {"result": [await pay(1), await pay(2)]}

    run = approve_all(desk, desk.start(in_a_row(node)))

    assert (final_state(desk, run)["result"], bank.paid) == (["paid 1", "paid 2"], [1, 2])


def test_so_do_a_models_parallel_calls_that_pass_their_config_on(desk, bank, ledger_entry):
    @tool
    @guarded()
    def pay(amount: int, config: RunnableConfig):
        """Pay."""
        return ledger_entry.invoke({"amount": amount}, config)["result"]

    calls = [("pay", {"amount": amount}) for amount in (1, 2, 3)]
    run = approve_all(desk, desk.start(agent_calling([pay], calls), HELLO))

    assert tool_results(final_state(desk, run)) == ["paid 1", "paid 2", "paid 3"]
    assert sorted(bank.paid) == [1, 2, 3]


def test_the_nodes_own_subgraph_does_not_get_the_result_of_the_tools(desk, bank, ledger_entry):
    @guarded(**SAFE)
    def pay(amount: int):
        return ledger_entry.invoke({"amount": amount})["result"]

    def work():
        return [pay(1), interrupt("Go on?"), ledger_entry.invoke({"amount": 2})["result"]]

    run = answer(desk, desk.start(returning(work)), True)

    assert (final_state(desk, run)["result"], bank.paid) == (["paid 1", True, "paid 2"], [1, 2])


def test_a_later_interrupt_does_not_get_the_answer_that_the_tool_got(desk):
    @guarded(**SAFE, resumable=True)
    def choose():
        return interrupt("Which?")

    run = answer(desk, desk.start(returning(lambda: [choose(), interrupt("Sure?")])), "this")

    assert final_state(desk, answer(desk, run, "no"))["result"] == ["this", "no"]


def test_nor_does_one_after_a_tool_that_a_person_settled(desk, bank):
    pay = guarded(**SAFE, resumable=True)(lambda: bank.record(interrupt("How much?")))
    bank.after_paying = [TimeoutError()]
    run = desk.start(returning(lambda: [pay(), interrupt("Receipt?")]))

    run = answer(desk, retry(desk, answer(desk, run, 5)), {"happened": True, "result": "paid 5"})

    assert final_state(desk, answer(desk, run, "yes"))["result"] == ["paid 5", "yes"]


def test_a_tool_that_is_only_held_still_waits_for_its_answer(desk, bank):
    pay = guarded(**SAFE, resumable=True)(lambda: bank.record(interrupt("How much?")))
    admin = user("boss", "admin")
    branches = ("a", lambda state: {"result": pay()}), ("b", lambda state: {"note": ask("Why?")})
    run = desk.start(side_by_side(*branches))
    switch = kill_switch.engage(admin)
    desk.decide(next(r for r in open_reviews(run) if r.prompt == "Why?"), "answer", answer="Late")

    kill_switch.release(switch, admin)

    assert (answer(desk, desk.work(run), 7).status, bank.paid) == ("completed", [7])


def test_a_rejected_tool_leaves_the_next_one_its_subgraph(desk, bank, ledger_entry):
    @guarded()
    def pay(amount: int):
        """Pay."""
        return ledger_entry.invoke({"amount": amount})["result"]

    agent = agent_calling([pay], [("pay", {"amount": 1})], [("pay", {"amount": 2})])
    run = desk.decide(desk.review(desk.start(agent, HELLO)), "reject", reason="No")

    assert (approve(desk, run).status, bank.paid) == ("completed", [2])


@pytest.mark.parametrize("checkpointer", [None, True])
@pytest.mark.parametrize("pause", ["interrupt", "guarded call"])
def test_a_review_in_a_tools_subgraph_shows_its_state(desk, bank, pause, checkpointer):
    def wait():
        return interrupt("Sure?") if pause == "interrupt" else bank.pay(500)

    child = returning(wait, checkpointer=checkpointer)
    delegate = guarded(**SAFE)(lambda: child.invoke({"note": "inner"}))

    review = desk.review(desk.start(returning(delegate), {"note": "outer"}))

    assert (review.in_subgraph, review.subgraph_state["note"]) == (True, "inner")
