"""A model's API refuses a conversation in which a tool call has no result."""

from approvals.services.runs import control
from hitl_site.sdk import guarded
from tests.agents.kit import HELLO, SAFE, agent_calling, final_state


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
