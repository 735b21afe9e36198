"""A model's API refuses a conversation in which a tool call has no result."""

from langgraph.graph import MessagesState

from approvals.core.runs import control
from hitl_site.sdk import guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    final_state,
    in_a_row,
    open_reviews,
    tool_node_calling,
    tool_results,
)


def conversation(desk, run):
    return [(m["type"], m["content"][:13]) for m in final_state(desk, run)["messages"]]


def test_after_a_cancelled_run_every_call_has_its_result_or_says_why_not(desk, bank):
    @guarded(**SAFE)
    def look_up():
        """Look up."""
        return "found"

    calls = [("look_up", {}), ("pay", {"amount": 20})]
    first = desk.start(agent_calling([look_up, bank.pay], calls), HELLO)
    control.cancel_run(first.pk, "test")

    assert conversation(desk, desk.start("agent", HELLO, thread=first.thread)) == [
        ("human", "Hello"),
        ("ai", ""),
        ("tool", "found"),
        ("tool", "The run ended"),
        ("human", "Hello"),
        ("ai", "Done"),
    ]
    assert bank.paid == []


def test_a_conversation_is_mended_once(desk, bank):
    first = desk.start(agent_calling([bank.pay], [("pay", {"amount": 20})]), HELLO)
    control.cancel_run(first.pk, "test")
    desk.start("agent", HELLO, thread=first.thread)

    third = desk.start("agent", HELLO, thread=first.thread)

    assert [kind for kind, _ in conversation(desk, third)].count("tool") == 1


def test_the_model_is_told_of_a_payment_whose_node_never_finished(desk, bank):
    first = desk.start(tool_node_calling(bank.pay, 100, 200), HELLO)
    desk.decide(next(review for review in open_reviews(first) if review.args["amount"] == 100))
    control.cancel_run(first.pk, "test")

    paid, unpaid = tool_results(final_state(desk, desk.start("agent", HELLO, thread=first.thread)))

    assert (paid, unpaid.endswith("it had no effect.")) == ("paid 100", True)


def test_a_result_that_the_follow_up_brings_is_the_only_one(desk, bank):
    first = desk.start(agent_calling([bank.pay], [("pay", {"amount": 20})]), HELLO)
    control.cancel_run(first.pk, "test")
    own = {"role": "tool", "tool_call_id": "call_0", "content": "Called off"}

    run = desk.start("agent", {"messages": [own, *HELLO["messages"]]}, thread=first.thread)

    assert tool_results(final_state(desk, run)) == ["Called off"]


def test_a_conversation_goes_on_after_a_write_that_its_reducer_refused(desk):
    replies = iter([{"text": "no role"}, ("ai", "Hi")])
    graph = in_a_row(("reply", lambda state: {"messages": [next(replies)]}), state=MessagesState)
    first = desk.start(graph, HELLO)

    second = desk.start("agent", HELLO, thread=first.thread)

    assert (first.status, conversation(desk, second)[-1]) == ("failed", ("ai", "Hi"))
