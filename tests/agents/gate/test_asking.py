import pytest
from pydantic import BaseModel, field_validator

from approvals.core.errors import Invalid
from hitl_site.sdk import ActionRejected, ask, guarded, hand_over, review_output
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve,
    final_state,
    in_a_row,
    returning,
    tool_results,
)


def test_each_question_gets_its_own_answer(desk):
    run = desk.start(returning(lambda: [ask("Name?"), ask("Size?", choices=["S", "M"])]))
    assert desk.review(run).prompt == "Name?"
    run = answer(desk, run, "Box")
    assert desk.review(run).choices == ["S", "M"]

    with pytest.raises(Invalid, match="Choose one of"):
        answer(desk, run, "XL")

    assert final_state(desk, answer(desk, run, "M"))["result"] == ["Box", "M"]


class Delivery(BaseModel):
    days: int

    @field_validator("days")
    @classmethod
    def _is_not_a_week(cls, days):
        if days == 7:
            raise ValueError("the depot is shut that day")
        return days


def test_a_model_is_a_form_whose_own_checks_ask_again(desk):
    run = desk.start(returning(lambda: ask("When?", schema=Delivery).days))
    with pytest.raises(Invalid, match=r"answer\.days"):
        answer(desk, run, {"days": "soon"})

    run = answer(desk, run, {"days": 7})
    assert "the depot is shut" in desk.review(run).problem

    assert final_state(desk, answer(desk, run, {"days": 2}))["result"] == 2


def test_an_async_node_can_ask(desk):
    async def node(state):
        return {"result": ask("Name?")}

    assert final_state(desk, answer(desk, desk.start(in_a_row(node)), "Box"))["result"] == "Box"


@pytest.mark.parametrize(
    "form", [{"choices": []}, {"choices": "ab"}, {"choices": [1], "schema": {}}]
)
def test_a_question_that_cannot_be_answered_is_refused(form):
    with pytest.raises(ValueError, match="choices"):
        ask("Which?", **form)


def test_a_draft_goes_round_until_it_is_accepted(desk):
    def write():
        draft = "First"
        while True:
            try:
                return review_output(draft)
            except ActionRejected as feedback:
                draft += f", {feedback.reason}"

    run = desk.decide(desk.review(desk.start(returning(write))), "reject", reason="warmer")
    assert desk.review(run).args == {"text": "First, warmer"}

    assert final_state(desk, approve(desk, run, args={"text": "Mine"}))["result"] == "Mine"


def test_a_tool_can_hand_over(desk):
    def escalate(why: str) -> str:
        """Fetch a person."""
        return hand_over(why)

    run = desk.start(agent_calling([escalate], [("escalate", {"why": "Angry"})]), HELLO)
    assert (desk.review(run).kind, desk.review(run).prompt) == ("handover", "Angry")

    assert tool_results(final_state(desk, answer(desk, run, "Phoned"))) == ["Phoned"]


def test_a_call_rejected_twice_is_handed_over_the_third_time(desk, bank):
    run = desk.start(agent_calling([bank.pay], *[[("pay", {"amount": 20})]] * 3), HELLO)
    for _ in range(2):
        run = desk.decide(desk.review(run), "reject", reason="No")
    assert desk.review(run).kind == "handover"

    results = tool_results(final_state(desk, answer(desk, run, "Sent a voucher")))

    assert (results[-1], bank.paid) == ("Sent a voucher", [])


def test_three_failures_in_a_row_are_handed_over(desk, bank):
    bank.after_paying = [ConnectionError()] * 9
    fetch = guarded(**SAFE)(lambda: bank.record(0))

    def keep_trying():
        while True:
            try:
                return fetch()
            except ConnectionError:
                continue

    run = desk.start(returning(keep_trying))
    assert "last 3 actions all failed" in desk.review(run).prompt

    assert final_state(desk, answer(desk, run, "Fetched"))["result"] == "Fetched"
    assert len(bank.paid) == 3
