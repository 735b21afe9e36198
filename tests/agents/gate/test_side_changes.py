"""A replay skips a tool, and still leaves the node with all that the tool changed."""

from dataclasses import dataclass, field

import pytest
import requests
from deepagents import create_deep_agent
from pydantic import BaseModel

from approvals.core.actions import execution
from hitl_site.sdk import ReviewMiddleware, ask, guarded
from tests.agents.kit import (
    HELLO,
    ScriptedModel,
    approve,
    approve_all,
    final_state,
    killed_at,
    returning,
)


class Order(BaseModel):
    state: str = "paid"


class Client:
    requests = 0


@dataclass
class Wallet:
    balance: int
    client: Client = field(default_factory=Client)

    @guarded
    def pay(self, amount: int):
        self.client.requests = self.client.requests + 1
        self.balance = self.balance - amount


@pytest.mark.parametrize(
    ("make", "change", "after"),
    [
        (lambda: {"a": 1, "b": 2}, lambda d: d.update(c=d.pop("a")), {"b": 2, "c": 1}),
        (lambda: [1, 2, 3], lambda items: items.pop(0), [2, 3]),
        (lambda: {"notes": []}, lambda d: d["notes"].extend("ab"), {"notes": ["a", "b"]}),
        (lambda: {1}, lambda members: members.add(2), [1, 2]),
        (lambda: [Order()], lambda orders: setattr(orders[0], "state", "x"), [{"state": "x"}]),
    ],
    ids=["dict", "list", "nested", "set", "model"],
)
@pytest.mark.parametrize("fails", [False, True])
def test_in_its_argument(desk, make, change, after, fails):
    @guarded
    def tool(value):
        change(value)
        if fails:
            raise LookupError

    def node():
        try:
            tool(value := make())
        except LookupError:
            assert fails
        ask("More?")
        return value

    run = approve_all(desk, desk.start(returning(node)))

    assert (final_state(desk, run)["result"], run.reviews.count()) == (after, 2)


def test_in_an_object_that_the_node_made(desk):
    def node():
        wallet = Wallet(100)
        for _ in range(3):
            wallet.pay(10)
        return [wallet.balance, wallet.client.requests]

    run = approve_all(desk, desk.start(returning(node)))

    assert (final_state(desk, run)["result"], run.reviews.count()) == ([70, 3], 3)


def test_in_items_that_it_moves(desk, bank):
    @dataclass
    class Bill:
        amount: int
        is_paid: bool = False

    @guarded
    def pay_next(queue, done):
        done.append(bill := queue.pop(0))
        bill.is_paid = bool(bank.record(bill.amount))

    def node():
        bills = [Bill(1), Bill(2), Bill(3)]
        queue, done = list(bills), []
        while queue:
            pay_next(queue, done)
        return ask("More?") and [bill.is_paid for bill in bills]

    run = approve_all(desk, desk.start(returning(node)))

    assert (final_state(desk, run)["result"], bank.paid) == ([True] * 3, [1, 2, 3])


def test_an_object_that_keeps_what_cannot_be_stored_is_still_the_same(desk, bank):
    class Payer:
        http = None

        @guarded
        def pay(self, amount: int):
            self.http = self.http or requests.Session()
            self.http.headers["Last"] = bank.record(amount)

    def node():
        payer = Payer()
        return [payer.pay(amount) for amount in (1, 2, 3)] and ask("More?")

    run = approve_all(desk, desk.start(returning(node)))

    assert (run.status, bank.paid, run.reviews.count()) == ("completed", [1, 2, 3], 4)


def test_but_not_a_second_time_in_one_that_outlasts_it(desk):
    wallet = Wallet(100)

    run = approve_all(desk, desk.start(returning(lambda: [wallet.pay(10), wallet.pay(20)])))

    assert (run.status, wallet.balance) == ("completed", 70)


def test_in_the_graphs_state(desk):
    model = ScriptedModel(turns=[[("write_file", {"file_path": "/a", "content": "Hello"})]])
    run = desk.start(create_deep_agent(model, middleware=[ReviewMiddleware()]), HELLO)
    with killed_at(execution, "report", after=True):
        approve(desk, run)

    assert list(final_state(desk, desk.work(run))["files"]) == ["/a"]
