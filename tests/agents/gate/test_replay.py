"""A paused node runs again from its top. Each call must meet its own action again."""

import asyncio
import errno
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, Send, interrupt

from hitl_site.sdk import ActionRejected, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    State,
    agent_calling,
    answer,
    approve,
    final_state,
    in_a_row,
    open_reviews,
    returning,
    tool_results,
)


def by_amount(run):
    return {review.args["amount"]: review for review in open_reviews(run)}


def test_two_equal_calls_in_a_node_need_two_approvals(desk, bank):
    run = approve(desk, desk.start(returning(lambda: [bank.pay(20), bank.pay(20)])))
    assert (run.status, bank.paid) == ("waiting", [20])

    assert (approve(desk, run).status, bank.paid) == ("completed", [20, 20])


def test_a_gate_and_an_interrupt_in_one_node_keep_their_own_answers(desk, bank):
    run = desk.start(returning(lambda: [interrupt("A?"), bank.pay(20), interrupt("B?")]))

    run = answer(desk, approve(desk, answer(desk, run, "a")), "b")

    assert (final_state(desk, run)["result"], bank.paid) == (["a", "paid 20", "b"], [20])


@pytest.mark.parametrize("is_async", [False, True])
def test_parallel_calls_in_a_tool_node_each_follow_their_own_verdict(desk, bank, is_async):
    @guarded(cost="args.amount", **SAFE)
    def pay(amount: int):
        """Pay."""
        return bank.record(amount)

    calls = [{"name": "pay", "args": {"amount": n}, "id": f"c{n}"} for n in (0, 20, 30, 40)]
    reply = {"messages": [AIMessage("", tool_calls=calls)]}

    async def model(state):
        return reply

    nodes = ("model", model if is_async else lambda state: reply), ("tools", ToolNode([pay]))
    run = desk.start(in_a_row(*nodes, state=MessagesState), HELLO)
    reviews = by_amount(run)
    desk.decide(reviews[40])
    desk.decide(reviews[20], "reject", reason="No")
    results = tool_results(final_state(desk, desk.decide(reviews[30])))

    assert results == ["paid 0", "Rejected: pay did not run. Reason: No", "paid 30", "paid 40"]
    assert bank.paid == [0, 40, 30]


@pytest.mark.parametrize("how", ["tool node", "batch"])
def test_a_pause_does_not_drop_the_calls_that_wait_for_a_thread(desk, bank, how):
    @tool
    @guarded(cost="args.amount", **SAFE)
    def pay(amount: int):
        """Pay."""
        return bank.record(amount)

    amounts = range(20, 70)  # more than any pool has threads
    calls = [{"name": "pay", "args": {"amount": n}, "id": f"c{n}"} for n in amounts]
    nodes = {
        "tool node": ToolNode([pay]),
        "batch": lambda state: {"messages": pay.batch([call["args"] for call in calls])},
    }
    model = "model", lambda state: {"messages": [AIMessage("", tool_calls=calls)]}

    run = desk.start(in_a_row(model, ("tools", nodes[how]), state=MessagesState), HELLO)

    assert (sorted(by_amount(run)), bank.paid) == (list(amounts), [])


def test_calls_gathered_on_the_event_loop_each_run_once(desk, bank):
    @guarded(cost="args.amount")
    async def pay(amount: int):
        await asyncio.sleep(0.01)
        return bank.record(amount)

    async def node(state):
        return {"result": await asyncio.gather(pay(20), pay(30))}

    reviews = by_amount(desk.start(in_a_row(node)))
    desk.decide(reviews[30])
    run = desk.decide(reviews[20])

    assert (final_state(desk, run)["result"], bank.paid) == (["paid 20", "paid 30"], [30, 20])


def test_a_reused_call_id_does_not_reuse_an_approval(desk, bank):
    call = [("pay", {"amount": 20})]

    run = approve(desk, desk.start(agent_calling([bank.pay], call, call), HELLO))

    assert (desk.review(run).tool, bank.paid) == ("pay", [20])


def test_sent_branches_are_decided_in_any_order(desk, bank):
    builder = StateGraph(State).add_node("pay", lambda amount: {"log": [bank.pay(amount)]})
    builder.add_conditional_edges(START, lambda state: [Send("pay", n) for n in (20, 30, 40)])

    reviews = by_amount(desk.start(builder.compile()))
    *_, run = [desk.decide(reviews[amount]) for amount in (40, 20, 30)]

    assert final_state(desk, run)["log"] == ["paid 20", "paid 30", "paid 40"]
    assert (bank.paid, run.reviews.count()) == ([40, 20, 30], 3)


def test_tasks_of_an_entrypoint_are_gated(desk, bank):
    pay = task(lambda amount: bank.pay(amount), name="pay")

    @entrypoint()
    def flow(amounts):
        return [future.result() for future in [pay(amount) for amount in amounts]]

    reviews = by_amount(desk.start(flow, [20, 30]))
    desk.decide(reviews[30])

    assert final_state(desk, desk.decide(reviews[20])) == ["paid 20", "paid 30"]
    assert bank.paid == [30, 20]


def test_a_gate_inside_a_sub_agent_pauses_the_whole_run(desk, bank):
    clerk = agent_calling([bank.pay], [("pay", {"amount": 20})])

    @tool
    @guarded(**SAFE, resumable=True)
    def delegate() -> str:
        """Ask the clerk."""
        return clerk.invoke(HELLO)["messages"][2].content

    run = approve(desk, desk.start(agent_calling([delegate], [("delegate", {})]), HELLO))

    assert (tool_results(final_state(desk, run)), bank.paid) == (["paid 20"], [20])


def test_a_subgraph_that_cannot_pause_runs_no_guarded_call(desk, bank):
    child = returning(lambda: bank.pay(20), checkpointer=False)

    run = desk.start(in_a_row(("child", child)))

    assert "without checkpointer=False" in run.error
    assert bank.paid == []


@dataclass
class Receipt:
    number: int


class Declined(Exception):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


def test_results_and_errors_come_back_as_they_were(desk, bank):
    @guarded(**SAFE)
    def receipt():
        bank.record(1)
        return Receipt(7), {"a"}

    @guarded(**SAFE)
    def decline():
        bank.record(2)
        raise Declined(51)

    def work():
        found = receipt()
        with pytest.raises(Declined) as declined:
            decline()
        interrupt("Go on?")
        return [found == (Receipt(7), {"a"}), declined.value.code]

    run = answer(desk, desk.start(returning(work)), True)

    assert (final_state(desk, run)["result"], bank.paid) == ([True, 51], [1, 2])


def test_an_error_of_the_operating_system_keeps_its_details(desk, tmp_path):
    read = guarded(**SAFE)(lambda: (tmp_path / "gone").read_text())

    def work():
        with pytest.raises(FileNotFoundError) as missing:
            read()
        interrupt("Go on?")
        return [missing.value.errno, missing.value.filename]

    run = answer(desk, desk.start(returning(work)), True)

    assert final_state(desk, run)["result"] == [errno.ENOENT, str(tmp_path / "gone")]


def test_a_nodes_retry_policy_does_not_repeat_an_effect(desk, bank):
    errors = [ConnectionError()]

    def node(state):
        result = bank.pay(20)
        if errors:
            raise errors.pop()
        return {"result": result}

    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).add_node(node, retry_policy=policy).add_edge(START, "node")

    assert (approve(desk, desk.start(builder)).status, bank.paid) == ("completed", [20])


def test_an_uncaught_rejection_fails_the_run_with_its_reason(desk, bank):
    review = desk.review(desk.start(returning(lambda: bank.pay(20))))

    run = desk.decide(review, "reject", reason="Too much")

    assert (run.status, run.error) == ("failed", f"{ActionRejected.__name__}: Too much")
