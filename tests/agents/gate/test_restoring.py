"""What runs is what was approved, even where the arguments must be rebuilt from JSON."""

from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from uuid import uuid4

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from pydantic import BaseModel, Field, SecretStr, field_validator

from hitl_site.sdk import guarded
from tests.agents.kit import HELLO, SAFE, agent_calling, approve, in_a_row, returning, say_same


class InCents(BaseModel):
    amount: int
    memo: str = ""
    reference: str = Field(default_factory=lambda: uuid4().hex)

    @field_validator("amount")
    @classmethod
    def from_dollars(cls, dollars):
        return dollars * 100


class Payment(BaseModel):
    amount: int


class CardPayment(Payment):
    card: SecretStr


@pytest.mark.parametrize(("edit", "cents"), [({}, 500), ({"memo": "b"}, 500), ({"amount": 4}, 4)])
def test_a_validator_does_not_rewrite_what_was_approved(desk, bank, edit, cents):
    @guarded
    @tool(args_schema=InCents)
    def pay(amount, memo, reference):
        """Pay."""
        return bank.record((amount, reference))

    run = desk.start(agent_calling([pay], [("pay", {"amount": 5})]), HELLO)
    shown = desk.review(run).args

    approve(desk, run, args=shown | edit)

    assert bank.paid == [(cents, shown["reference"])]


def test_an_edit_keeps_an_objects_subclass_and_its_secret(desk, bank):
    @guarded
    def pay(payment: Payment):
        return bank.record((payment.amount, payment.card.get_secret_value()))

    run = desk.start(returning(lambda: pay(CardPayment(amount=5, card="4111"))))

    approve(desk, run, args={"payment": desk.review(run).args["payment"] | {"amount": 4}})

    assert bank.paid == [(4, "4111")]


@pytest.mark.parametrize(
    ("amounts", "paid"),
    [
        ([2], [(2, "second")]),
        ([1, 3], [(1, "first"), (3, "second")]),
        ([3], []),
        ([2, 2], []),
        ([2, 1], []),
        ([2, 3], []),
    ],
)
def test_a_secret_stays_with_its_item_or_the_edit_is_sent_back(desk, bank, amounts, paid):
    @guarded
    def pay(payments: list[CardPayment]):
        return [bank.record((p.amount, p.card.get_secret_value())) for p in payments]

    cards = [CardPayment(amount=1, card="first"), CardPayment(amount=2, card="second")]
    run = desk.start(returning(lambda: pay(cards)))

    edited = [{"amount": amount, "card": "**********"} for amount in amounts]
    run = approve(desk, run, args={"payments": edited})

    assert (bank.paid, run.status) == (paid, "completed" if paid else "waiting")


def test_values_made_afresh_run_as_they_were_shown_and_in_their_own_types(desk, bank):
    visits = count(1)

    def details(visit):
        at = datetime(2027, 1, visit, tzinfo=UTC)
        return {"amount": Decimal("1.50"), "file": b"\x89\xff%d" % visit, 7: [at]}

    @guarded
    def send(request: dict):
        return bank.record(request) and "sent"

    say_same(desk, approve(desk, desk.start(returning(lambda: send(details(next(visits)))))))

    assert repr(bank.paid[0]["amount"]) == "Decimal('1.50')"
    assert bank.paid == [details(1)]


def test_a_retried_tool_does_not_repeat_the_guarded_call_inside_it(desk, bank):
    record, errors = guarded(**SAFE)(bank.record), [ConnectionError()]

    @tool
    def settle(amount: int):
        """Settle."""
        result = record(amount)
        if errors:
            raise errors.pop()
        return result

    retrying = [ToolRetryMiddleware(initial_delay=0)]
    agent = agent_calling([settle], [("settle", {"amount": 3})], middleware=retrying)

    assert (desk.start(agent, HELLO).status, bank.paid, errors) == ("completed", [3], [])


def test_a_coroutine_is_not_let_out_of_a_sync_call(desk, bank):
    async def pay():
        bank.record(1)

    async def node(_):
        await guarded(**SAFE)(lambda: pay())()

    run = desk.start(in_a_row(node))

    assert ("directly on the async def" in run.error, bank.paid) == (True, [])
