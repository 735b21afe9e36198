"""Approvals that a graph asks for itself, in LangChain's and Agent Inbox's formats."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.types import interrupt

from approvals.core import kill_switch
from approvals.core.errors import Invalid
from tests.agents.kit import (
    HELLO,
    agent_calling,
    answer,
    approve,
    final_state,
    open_reviews,
    returning,
    tool_results,
)
from tests.support.desk import user

ALL = ["approve", "edit", "reject", "respond"]


@pytest.fixture(params=["batched", "per_call"])
def sending(request, bank):
    @tool
    def send(amount: int) -> str:
        """Send money."""
        return bank.record(amount)

    def build(*amounts, allowed=ALL):
        asks = {"send": {"allowed_decisions": allowed}}
        middleware = [HumanInTheLoopMiddleware(asks, interrupt_mode=request.param)]
        calls = [("send", {"amount": amount}) for amount in amounts]
        return agent_calling([send], calls, middleware=middleware)

    return build


def test_each_call_gets_a_review_and_its_own_decision(desk, bank, sending):
    run = desk.start(sending(1, 2, 3, 4), HELLO)
    reviews = {review.args["amount"]: review for review in open_reviews(run)}

    desk.decide(reviews[4], "answer", answer="Paid in cash")
    desk.decide(reviews[2], args={"amount": 20})
    desk.decide(reviews[3], "reject", reason="Too late")
    messages = final_state(desk, desk.decide(reviews[1]))["messages"]

    results = {message.get("tool_call_id"): message["content"] for message in messages}
    first, second, third, fourth = (results[f"call_{number}"] for number in range(4))
    assert (first, fourth) == ("paid 1", "Paid in cash")
    assert "paid 20" in second
    assert "Too late" in third
    assert sorted(bank.paid) == [1, 20]


@pytest.mark.parametrize(
    "ballot", [{"args": {"amount": 2}}, {"verdict": "answer", "answer": "Done"}], ids=str
)
def test_a_decision_that_the_graph_does_not_allow_is_refused(desk, sending, ballot):
    run = desk.start(sending(1, allowed=["approve", "reject"]), HELLO)

    with pytest.raises(Invalid):
        approve(desk, run, **ballot)

    assert desk.review(run).verdicts == ["approve", "reject"]


@pytest.mark.parametrize("args", [{"amount": "all"}, {"name": "erase", "args": {}}], ids=str)
def test_an_edit_must_fit_the_tool_and_cannot_name_another(desk, sending, args):
    with pytest.raises(Invalid, match=r"args\.amount"):
        approve(desk, desk.start(sending(1), HELLO), args=args)


def test_the_policy_cannot_wave_through_what_the_graph_asks_about(desk, bank, sending):
    desk.publish("tools: {send: {reversibility: reversible, impact: internal}}")

    assert (desk.review(desk.start(sending(1), HELLO)).tier, bank.paid) == ("quick", [])


def test_the_policy_can_deny_what_the_graph_asks_about(desk, bank, sending):
    desk.publish("rules: [{name: never, when: 'tool == \"send\"', then: deny}]")

    (result,) = tool_results(final_state(desk, desk.start(sending(1), HELLO)))

    assert ("never" in result, bank.paid) == (True, [])


def test_the_kill_switch_holds_an_approval_back_from_the_graph(desk, bank, sending):
    run = desk.start(sending(1), HELLO)
    switch = kill_switch.engage(user("admin", "admin"))
    assert (approve(desk, run).status, bank.paid) == ("waiting", [])

    kill_switch.release(switch, user("admin"))

    assert (desk.work(run).status, bank.paid) == ("completed", [1])


@pytest.mark.parametrize("stop", ["kill switch", "deny rule"])
def test_a_call_that_waits_for_a_held_one_can_still_be_stopped(desk, stop):
    def request(action):
        return INBOX | {"action_request": {"action": action, "args": {}}}

    run = desk.start(returning(lambda: interrupt([request("send"), request("mail")])))
    admin = user("admin", "admin")
    switch = kill_switch.engage(admin, tool="mail")
    for review in open_reviews(run):
        desk.decide(review)

    if stop == "kill switch":
        kill_switch.engage(admin, tool="send")
    else:
        desk.publish("rules: [{name: never, when: tool == 'send', then: deny}]")
    kill_switch.release(switch, admin)

    statuses = dict(desk.work(run).actions.values_list("tool", "status"))
    if stop == "kill switch":
        assert (run.status, statuses) == ("waiting", {"send": "approved", "mail": "approved"})
    else:
        assert statuses == {"send": "denied", "mail": "released"}
        assert [reply["type"] for reply in final_state(desk, run)["result"]] == ["ignore", "accept"]


INBOX = {
    "action_request": {"action": "send", "args": {"amount": 1}},
    "config": dict.fromkeys(["allow_accept", "allow_edit", "allow_respond", "allow_ignore"], True),
    "description": "Please check",
}


@pytest.mark.parametrize("request_", [INBOX, [INBOX]], ids=["alone", "list"])
@pytest.mark.parametrize(
    ("ballot", "kind", "args"),
    [
        ({}, "accept", {"action": "send", "args": {"amount": 1}}),
        ({"args": {"amount": 2}}, "edit", {"action": "send", "args": {"amount": 2}}),
        ({"verdict": "answer", "answer": "Later"}, "response", "Later"),
        ({"verdict": "reject", "reason": "No"}, "ignore", None),
    ],
)
def test_an_agent_inbox_request_is_answered_in_its_own_words(desk, request_, ballot, kind, args):
    run = desk.start(returning(lambda: interrupt(request_)))
    assert (desk.review(run).kind, desk.review(run).prompt) == ("approval", "Please check")

    state = final_state(desk, approve(desk, run, **ballot))

    assert state["result"] == [{"type": kind, "args": args}]


@pytest.mark.parametrize(
    "ballot", [{"args": {"amount": 0}}, {"verdict": "reject", "reason": "No"}], ids=str
)
def test_a_decision_that_the_node_fails_on_goes_back_to_people(desk, ballot):
    def share():
        (reply,) = interrupt(INBOX)
        return reply["args"] if reply["type"] == "response" else 1 / reply["args"]["args"]["amount"]

    run = approve(desk, desk.start(returning(share)), **ballot)
    assert "The agent failed on the last answer" in desk.review(run).problem

    assert final_state(desk, answer(desk, run, "Half"))["result"] == "Half"
