"""Calls and edits that differ from what the gate first saw."""

from datetime import datetime

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel, field_validator

from approvals.core.errors import Invalid
from hitl_site.sdk import ask, guarded
from tests.agents.kit import (
    HELLO,
    agent_calling,
    answer,
    approve,
    final_state,
    in_a_row,
    returning,
)
from tests.support.pages import open_page


def test_a_node_that_skips_finished_work_gets_no_earlier_calls_result(desk, bank):
    def pay_the_rest():
        return [bank.pay(amount) for amount in (10, 20, 30) if amount not in bank.paid]

    run = approve(desk, approve(desk, desk.start(returning(pay_the_rest))))

    assert desk.review(run).args == {"amount": 30}
    assert final_state(desk, approve(desk, run))["result"] == ["paid 30"]
    assert bank.paid == [10, 20, 30]


def test_rejecting_an_action_does_not_reopen_the_question_before_it(desk, bank):
    run = answer(desk, desk.start(returning(lambda: bank.pay(ask("How much?")))), 500)

    run = desk.decide(desk.review(run), "reject", reason="Too much")

    assert (run.status, run.error) == ("failed", "ActionRejected: Too much")


def test_an_edit_to_something_that_is_no_time_is_refused(desk):
    @guarded()
    def book(at: datetime):
        return at.hour

    run = desk.start(returning(lambda: book(datetime.fromisoformat("2027-01-31T09:00"))))

    with pytest.raises(Invalid, match=r"args\.at: Write it like 2027-01-31T09:00"):
        approve(desk, run, args={"at": "tomorrow"})
    assert final_state(desk, approve(desk, run, args={"at": "2027-01-31 14:00"}))["result"] == 14


def test_an_edit_that_only_the_tools_validator_refuses_reopens_the_review(desk):
    class Transfer(BaseModel):
        iban: str

        @field_validator("iban")
        @classmethod
        def _german(cls, iban):
            assert iban.startswith("DE"), "only German accounts"
            return iban

    sent = []

    @guarded()
    @tool(args_schema=Transfer)
    def transfer(iban):
        """Transfer."""
        sent.append(iban)

    run = desk.start(agent_calling([transfer], [("transfer", {"iban": "DE1"})]), HELLO)
    run = approve(desk, run, args={"iban": "FR1"})

    assert "iban: Assertion failed, only German accounts" in desk.review(run).problem
    assert approve(desk, run, args={"iban": "DE2"}).status == "completed"
    assert sent == ["DE2"]


def test_a_plain_dict_state_is_edited_key_by_key(desk, bank):
    def settle(state):
        return state | {"paid": bank.pay(5)}

    run = desk.start(in_a_row(settle, state=dict), {"amount": 1, "note": "x"})

    open_page(desk.review(run)).press("Approve", {"state.amount": "900"})

    assert final_state(desk, desk.work(run)) == {"amount": 900, "note": "x", "paid": "paid 5"}
