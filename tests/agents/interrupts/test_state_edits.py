import datetime
from dataclasses import dataclass, field

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from pydantic import BaseModel, model_validator

from agents.runtime.hosted_graph import HostedGraph
from approvals.core.errors import Invalid
from tests.agents.kit import (
    HELLO,
    agent_calling,
    answer,
    approve,
    final_state,
    in_a_row,
    killed_at,
    logs,
    open_reviews,
    retry,
    returning,
    side_by_side,
)


def test_an_edit_keeps_earlier_answers_and_finished_branches(desk, bank):
    graph = side_by_side(
        ("ask", lambda state: {"result": [interrupt("A?"), interrupt("B?"), state["note"]]}),
        ("other", lambda state: {"log": [bank.record(1)]}),
    )

    run = answer(desk, desk.start(graph, {"note": "old"}), "a")
    run = answer(desk, run, "b", state={"note": "new"})

    assert (final_state(desk, run)["result"], bank.paid) == (["a", "b", "new"], [1])


def test_an_edit_of_the_state_does_not_change_the_approved_call(desk, bank):
    graph = in_a_row(
        ("pay", lambda state: {"result": [bank.pay(state["amount"]), state["amount"]]})
    )

    run = approve(desk, desk.start(graph, {"amount": 20}), state={"amount": 9000})

    assert (desk.review(run).args, bank.paid) == ({"amount": 9000}, [])
    assert final_state(desk, desk.decide(desk.review(run), "same"))["result"] == ["paid 20", 9000]


def test_an_edit_replaces_a_key_that_has_a_reducer(desk):
    run = desk.start(in_a_row(logs("a"), logs("b"), interrupt_before=["b"]))

    run = approve(desk, run, state={"log": ["z"], "note": "plain"})

    assert final_state(desk, run) == {"note": "plain", "log": ["z", "b"]}


def test_an_edit_after_the_last_node_is_the_final_state(desk):
    run = approve(desk, desk.start(in_a_row(logs("a"), interrupt_after=["a"])), state={"log": []})

    assert final_state(desk, run)["log"] == []


def test_edited_messages_arrive_as_messages(desk):
    def echo(state):
        return {"messages": [AIMessage(" ".join(m.content for m in state["messages"]))]}

    run = desk.start(in_a_row(echo, state=MessagesState, interrupt_before=["echo"]), HELLO)
    edited = [
        desk.state(run)["messages"][0] | {"content": "Hi"},
        {"role": "user", "content": "you"},
    ]

    messages = final_state(desk, approve(desk, run, state={"messages": edited}))["messages"]

    assert [message["content"] for message in messages] == ["Hi", "you", "Hi you"]


@dataclass
class Booking:
    day: datetime.date | None = None
    result: list = field(default_factory=list)


class Order(BaseModel):
    day: datetime.date | None = None
    result: list = []

    @model_validator(mode="after")
    def _is_not_in_december(self):
        if self.day and self.day.month == 12:
            raise ValueError("we are shut in December")
        return self


def booking(state):
    node = ("book", lambda state: {"result": [state.day.year]})
    return in_a_row(node, state=state, interrupt_before=["book"])


@pytest.mark.parametrize("state", [Booking, Order])
def test_an_edited_value_arrives_with_its_declared_type(desk, state):
    run = approve(desk, desk.start(booking(state)), state={"day": "2031-01-02"})

    assert final_state(desk, run)["result"] == [2031]


def test_an_edit_that_the_graphs_own_checks_refuse_reopens_the_review(desk):
    run = approve(desk, desk.start(booking(Order)), state={"day": "2031-12-02"})
    assert "shut in December" in desk.review(run).problem

    assert final_state(desk, approve(desk, run, state={"day": "2032-01-02"}))["result"] == [2032]


@pytest.mark.parametrize("edit", [{"amount": "lots"}, {"unknown": 1}], ids=str)
def test_an_edit_of_the_wrong_shape_is_refused(desk, edit):
    run = desk.start(in_a_row(logs("a"), interrupt_before=["a"]))

    with pytest.raises(Invalid, match=rf"state\.{min(edit)}"):
        approve(desk, run, state=edit)


def test_an_edit_is_applied_once_across_a_crash_and_a_retry(desk, bank):
    bank.after_paying = [ConnectionError()]
    flaky = ("flaky", lambda state: {"log": [bank.record(state["amount"])]})
    run = desk.start(in_a_row(logs("a"), flaky, interrupt_before=["flaky"]))
    with killed_at(HostedGraph, "invoke"):
        approve(desk, run, state={"amount": 5, "log": ["z"]})
    assert desk.work(run).status == "failed"

    assert final_state(desk, retry(desk, run)) == {"amount": 5, "log": ["z", "paid 5"]}


def test_a_second_edit_at_one_step_is_refused(desk, bank):
    run = desk.start(returning(lambda: [bank.pay(20), bank.pay(30)]))
    run = approve(desk, run, state={"note": "first"})

    with pytest.raises(Invalid, match="only one edit"):
        approve(desk, run, state={"note": "second"})

    assert final_state(desk, approve(desk, run))["note"] == "first"


def test_an_edit_reaches_a_branch_that_is_decided_later(desk):
    graph = side_by_side(
        ("a", lambda state: {"log": [interrupt("a")]}),
        ("b", lambda state: {"log": [interrupt("b"), state["note"]]}),
    )
    first, second = sorted(open_reviews(desk.start(graph)), key=lambda review: review.prompt)

    desk.decide(first, "answer", answer=1, state={"note": "new"})

    assert final_state(desk, desk.decide(second, "answer", answer=2))["log"] == [1, 2, "new"]


def test_an_edit_outlasts_an_answer_that_is_asked_for_again(desk):
    graph = in_a_row(("ask", lambda state: {"result": [int(interrupt("?")), state["note"]]}))

    run = answer(desk, desk.start(graph), "many", state={"note": "new"})

    assert final_state(desk, answer(desk, run, "3"))["result"] == [3, "new"]


@pytest.mark.parametrize("pause", ["gate", "interrupt", "breakpoint"])
@pytest.mark.parametrize("called", [False, True], ids=["as a node", "from a node"])
def test_an_edit_inside_a_subgraph_is_refused_up_front(desk, bank, pause, called):
    children = {
        "gate": returning(lambda: bank.pay(20)),
        "interrupt": returning(lambda: interrupt("Go?")),
        "breakpoint": returning(lambda: 1, interrupt_before=["only"]),
    }
    node = (lambda state: children[pause].invoke(state)) if called else children[pause]
    review = desk.review(desk.start(in_a_row(("child", node))))
    ballot = {"verdict": "answer", "answer": 1} if pause == "interrupt" else {}

    with pytest.raises(Invalid, match="inside a subgraph"):
        desk.decide(review, state={"note": "new"}, **ballot)


def test_a_state_edit_cannot_change_the_call_under_review(desk, bank):
    run = desk.start(agent_calling([bank.pay], [("pay", {"amount": 20})]), HELLO)
    messages = desk.state(run)["messages"]
    messages[1]["tool_calls"][0]["name"] = "erase"

    with pytest.raises(Invalid, match="waiting tool call"):
        approve(desk, run, state={"messages": messages})


def test_an_agents_conversation_can_be_edited_beside_its_call(desk, bank):
    run = desk.start(agent_calling([bank.pay], [("pay", {"amount": 20})]), HELLO)
    messages = desk.state(run)["messages"]
    messages[0]["content"] = "Hi"

    state = final_state(desk, approve(desk, run, state={"messages": messages}))

    assert [message["content"] for message in state["messages"]] == ["Hi", "", "paid 20", "Done"]
