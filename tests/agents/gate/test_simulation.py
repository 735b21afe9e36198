import asyncio
import subprocess
import sys

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from hitl_site.sdk import (
    ActionRejected,
    ReviewMiddleware,
    ask,
    guarded,
    hand_over,
    infer_confidence,
    review_output,
    simulated_reviewer,
)
from tests.agents.kit import HELLO, agent_calling, in_a_row, returning


def test_calls_are_approved_and_listed(bank):
    with simulated_reviewer() as calls:
        assert bank.pay_with_key(20) == "paid 20"

    assert calls == [("pay_with_key", {"amount": 20})]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agents_calls_can_be_rejected_and_edited(bank, is_async):
    turn = [("pay", {"amount": 1}), ("pay_with_key", {"amount": 2})]
    agent = agent_calling([bank.pay, bank.pay_with_key], turn, middleware=[ReviewMiddleware()])

    with simulated_reviewer(reject={"pay": "No"}, edit={"pay_with_key": {"amount": 3}}):
        state = asyncio.run(agent.ainvoke(HELLO)) if is_async else agent.invoke(HELLO)

    results = [message.content for message in state["messages"][2:4]]
    assert (results, bank.paid) == (["Rejected: pay did not run. Reason: No", "paid 3"], [3])


def test_answers_are_given_in_order():
    with simulated_reviewer(answers=["M", "Phoned", ActionRejected("Warmer")]):
        assert [ask("Size?", ["S", "M"]), hand_over("Angry")] == ["M", "Phoned"]
        with pytest.raises(ActionRejected, match="Warmer"):
            review_output("Draft")
        assert review_output("Draft") == "Draft"
        with pytest.raises(AssertionError, match="no answer left for 'Name"):
            ask("Name?")


def test_the_simulation_ends_with_its_block(bank):
    with simulated_reviewer():
        pass

    with pytest.raises(RuntimeError, match="outside a HITL Review run"):
        bank.pay(1)


def test_confidence_can_be_inferred():
    assert infer_confidence(3, True, "high") == 1


def test_the_sdk_needs_no_django_and_makes_checkpoints_strict(tmp_path):
    code = """
import sys
from hitl_site.sdk import guarded, simulated_reviewer
from langgraph.checkpoint.serde import _msgpack
with simulated_reviewer():
    print(guarded(lambda: "ran")(), _msgpack.STRICT_MSGPACK_ENABLED)
print({"django", "celery"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env={}, capture_output=True, text=True
    )

    assert done.stdout == "ran True\nset()\n", done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_subgraph_inside_a_tool_goes_on_from_its_own_pause(bank):
    child = in_a_row(("pay", lambda state: {"note": bank.record(1)}), ("ask", interrupt))
    graph = returning(guarded(lambda: child.invoke({})), checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}

    with simulated_reviewer():
        graph.invoke({}, config)
        graph.invoke(Command(resume={"amount": 2}), config)

    assert bank.paid == [1]
