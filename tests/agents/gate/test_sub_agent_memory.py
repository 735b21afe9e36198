"""A guarded tool that calls a subgraph with checkpointer=True, which remembers earlier calls."""

import pytest

from hitl_site.sdk import ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve_all,
    final_state,
    in_a_row,
    logs,
    returning,
    tool_node_calling,
    tool_results,
)


@pytest.mark.parametrize("asks_first", [False, True])
@pytest.mark.parametrize("turns", ["one node", "two turns"])
def test_it_takes_each_calls_input_and_remembers_the_last(desk, bank, turns, asks_first):
    enter = ("enter", lambda state: {"log": [bank.record(state["amount"])]})
    clerk = in_a_row(enter, checkpointer=True)

    @guarded()
    def pay(amount: int):
        """Pay."""
        if asks_first:
            ask("Really?")
        return ", ".join(clerk.invoke({"amount": amount})["log"])

    if turns == "one node":
        run = approve_all(desk, desk.start(returning(lambda: [pay(1), pay(2)])))
        results = final_state(desk, run)["result"]
    else:
        agent = agent_calling([pay], [("pay", {"amount": 1})], [("pay", {"amount": 2})])
        results = tool_results(final_state(desk, approve_all(desk, desk.start(agent, HELLO))))

    assert (results, bank.paid) == (["paid 1", "paid 1, paid 2"], [1, 2])


@pytest.mark.parametrize("is_async", [False, True])
def test_parallel_calls_each_go_on_from_their_own_pause(desk, bank, is_async):
    note = ("note", lambda state: {"note": bank.record(0)})
    pay = ("pay", lambda state: {"result": bank.pay(state["amount"])})
    clerk = in_a_row(note, pay, checkpointer=True)

    def delegate(amount: int):
        """Delegate."""
        return clerk.invoke({"amount": amount})["result"]

    async def delegate_async(amount: int):
        """Delegate."""
        return (await clerk.ainvoke({"amount": amount}))["result"]

    tool = guarded(**SAFE)(delegate_async if is_async else delegate)
    run = approve_all(desk, desk.start(tool_node_calling(tool, 100, 200), HELLO))

    assert tool_results(final_state(desk, run)) == ["paid 100", "paid 200"]
    assert sorted(bank.paid) == [0, 0, 100, 200]


def test_each_tool_has_a_memory_apart_from_the_others_and_the_nodes(desk):
    planner, clerk, porter = (in_a_row(logs(name), checkpointer=True) for name in "abc")

    @guarded(**SAFE)
    def file():
        return clerk.invoke({})["log"]

    @guarded(**SAFE)
    def carry():
        return porter.invoke({})["log"]

    run = desk.start(returning(lambda: [planner.invoke({})["log"], file(), carry(), ask("Done?")]))

    assert final_state(desk, answer(desk, run, "yes"))["result"] == [["a"], ["b"], ["c"], "yes"]
