"""A node that runs again may ask for something else. It never gets what was decided for another."""

import asyncio
import sqlite3
import threading
from dataclasses import dataclass
from itertools import count
from typing import Annotated
from uuid import uuid4

import httpx
import pytest
from django.db import transaction
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import InjectedToolArg, tool
from langgraph.func import task
from langgraph.types import interrupt
from pydantic import BaseModel, Field, SecretStr

from agents.runtime.gate.database_gate import DatabaseGate
from approvals.core.errors import Invalid
from approvals.core.runs.wakeups import wake
from approvals.models import Recording
from hitl_site.sdk import ActionRejected, ask, guarded, review_output
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve,
    approve_all,
    drifting,
    final_state,
    in_a_row,
    killed_at,
    logs,
    open_reviews,
    returning,
    say_same,
    side_by_side,
)
from tests.support.api import Api
from tests.support.desk import user
from tests.support.pages import open_page

EXEMPT = "rules: [{name: small, when: 'true', then: auto, exempt: true}]"


@pytest.fixture
def done():
    return []


@pytest.fixture
def refund(done):
    @guarded
    def refund(customer: str, note: str = ""):
        done.append(f"{customer}{note}")
        return f"refunded {customer}{note}"

    return refund


def test_another_customers_call_is_shown_beside_the_approved_one(desk, done, refund):
    name = drifting("ann", "bob")
    run = approve(desk, desk.start(returning(lambda: refund(name()))))
    review = desk.review(run)

    assert (review.kind, review.args["customer"], done) == ("approval", "bob", [])
    assert "ann" in open_page(review).text_of(".earlier")
    (earlier,) = Api(user("reviewer")).get(f"/reviews/{review.pk}").json()["earlier"]
    assert (earlier["args"]["customer"], earlier["status"]) == ("ann", "approved")

    assert final_state(desk, approve(desk, run))["result"] == "refunded bob"
    left = run.actions.first()
    assert (done, left.status) == (["bob"], "cancelled")
    assert run.events.filter(kind="action.cancelled", action=left).exists()


@pytest.mark.parametrize("way", ["page", "api"])
def test_saying_it_is_the_same_ends_a_call_that_is_never_worded_alike(desk, done, refund, way):
    notes = count()
    run = approve(desk, desk.start(returning(lambda: refund("ann", f" #{next(notes)}"))))

    if way == "page":
        assert "Same as before" in open_page(desk.review(run)).press("It is the same call").text
    else:
        assert Api(user("reviewer")).decide(desk.review(run), "same").status_code == 201

    assert (final_state(desk, desk.work(run))["result"], done) == ("refunded ann #0", ["ann #0"])


def test_that_covers_only_what_the_person_saw_differ(desk, done, refund):
    call = drifting(("ann", "a"), ("ann", "b"), ("bob", "c"))

    run = say_same(desk, approve(desk, desk.start(returning(lambda: refund(*call())))))

    assert (desk.review(run).args["customer"], done) == ("bob", [])


def test_an_ordinary_review_cannot_be_called_the_same(desk, refund):
    with pytest.raises(Invalid, match="takes approve or reject or answer"):
        say_same(desk, desk.start(returning(lambda: refund("ann"))))


def test_a_work_list_that_changes_pays_nobody_on_anothers_approval(desk, done, refund):
    work = drifting("AB", "AB", "CB")
    run = approve(desk, approve(desk, desk.start(returning(lambda: list(map(refund, work()))))))
    assert (desk.review(run).args["customer"], done) == ("C", ["A"])

    run = approve(desk, run)

    assert final_state(desk, run)["result"] == ["refunded C", "refunded B"]


def test_a_rejection_lands_only_on_its_own_call(desk, refund):
    name = drifting("ann", "bob")
    run = desk.start(returning(lambda: refund(name())))

    run = desk.decide(desk.review(run), "reject", reason="Not ann")

    assert final_state(desk, approve(desk, run))["result"] == "refunded bob"


def test_a_loop_may_take_its_calls_in_any_order(desk, done, refund):
    order = drifting("abc", "abc", "cba", "bac", "cab")

    run = approve_all(desk, desk.start(returning(lambda: sorted(map(refund, order())))))

    assert final_state(desk, run)["result"] == [f"refunded {name}" for name in "abc"]
    assert (sorted(done), run.reviews.count()) == (list("abc"), 3)


@pytest.mark.parametrize("second", ["refund", "credit"])
def test_a_call_that_would_run_alone_waits_if_it_may_be_a_repeat(desk, done, refund, second):
    desk.publish(EXEMPT)

    @guarded
    def credit(customer: str):
        done.append("credit")

    call = drifting(lambda: refund("ann"), lambda: (credit if second == "credit" else refund)("bo"))

    run = answer(desk, desk.start(returning(lambda: [call()(), ask("More?")])), "no")

    assert (done, "may repeat an earlier call" in desk.review(run).reasons[0]) == (["ann"], True)
    assert ("same" in desk.review(run).verdicts) == (second == "refund")


def test_a_harmless_call_just_runs_and_troubles_no_other(desk, done, refund):
    note, times = guarded(**SAFE)(lambda at: done.append(at)), count()
    graph = returning(lambda: [note(next(times)), refund("ann"), refund("bob")])

    run = approve_all(desk, desk.start(graph))

    assert (run.status, done) == ("completed", [0, 1, "ann", 2, "bob"])
    assert not any(review.earlier for review in run.reviews.all())


def test_a_floor_makes_it_no_longer_harmless(desk, done):
    desk.publish("rules: [{name: late, when: 'args.at > 0', then: quick}]")
    note, times = guarded(**SAFE)(lambda at: done.append(at)), count()

    run = answer(desk, desk.start(returning(lambda: [note(next(times)), ask("More?")])), "no")

    assert (desk.review(run).earlier["total"], done) == (1, [0])


def test_a_parallel_call_that_comes_in_late_is_not_taken_for_left_out(desk, done):
    desk.publish("rules: [{name: b2, when: 'args.name == \"b2\"', then: auto, exempt: true}]")

    @guarded
    async def pay(name: str):
        done.append(name)

    async def slow_branch():
        await asyncio.sleep(0)
        await pay("a1")

    async def node(state):
        async with asyncio.TaskGroup() as group:
            group.create_task(slow_branch())
            group.create_task(pay("b1"))
        await pay("b2")

    run = approve_all(desk, desk.start(in_a_row(node)))

    assert (run.status, sorted(done), run.reviews.count()) == ("completed", ["a1", "b1", "b2"], 2)


@pytest.mark.parametrize("declared_in", ["code", "policy"])
def test_with_an_equal_key_the_approved_arguments_run(desk, done, declared_in):
    @guarded(**({"key": "args.invoice"} if declared_in == "code" else {}))
    def pay(invoice: str, at: int):
        done.append((invoice, at))

    times, invoice = count(), drifting("A", "A", "B")
    run = desk.start(returning(lambda: [pay(invoice(), next(times)), ask("More?")]))
    desk.publish("tools: {pay: {key: args.invoice}}" if declared_in == "policy" else "{}")

    run = answer(desk, approve(desk, run), "no")

    assert (done, desk.review(run).args["invoice"]) == ([("A", 0)], "B")


def test_a_key_with_no_value_makes_no_two_calls_the_same(desk, done):
    pay, name = guarded(key="args.invoice")(lambda invoice, to: done.append(to)), drifting("a", "b")

    run = approve(desk, desk.start(returning(lambda: pay(None, name()))))

    assert (desk.review(run).args["to"], done) == ("b", [])


@pytest.mark.parametrize(
    ("key", "cause"), [("args.bill", "no parameter 'bill'"), ("1", "must read")]
)
def test_a_key_that_identifies_nothing_is_refused_on_import(key, cause):
    with pytest.raises(ValueError, match=cause):
        guarded(key=key)(lambda invoice: None)


class Login(BaseModel):
    password: SecretStr


@pytest.mark.parametrize("key", [None, "args.site"])
@pytest.mark.parametrize("hidden", ["secret", "nested secret", "injected"])
def test_what_a_reviewer_cannot_see_is_never_mixed_in(desk, done, hidden, key):
    @guarded(key=key)
    def log_in(site: str, secret=None, account: Annotated[str, InjectedToolArg] = ""):
        done.append(site)

    def details(name):
        secret = Login(password=name) if hidden == "nested secret" else SecretStr(name)
        return {"account": name} if hidden == "injected" else {"secret": secret}

    name = drifting("ann", "bob")
    run = approve(desk, desk.start(returning(lambda: log_in("shop", **details(name())))))

    assert (done, "same" in desk.review(run).verdicts) == ([], False)
    assert "which is not shown here, differs" in open_page(desk.review(run)).text


class Account:
    def __init__(self, name, done, **more):
        self.name, self.report = name, done.append
        vars(self).update(more)

    @guarded(key="args.reason")
    def close(self, reason: str):
        self.report(self.name)


@dataclass(slots=True)
class Card:
    holder: str

    @guarded
    def block(self):
        return self.holder


@pytest.mark.parametrize("kind", ["method", "slots", "bound", "closure", "library object"])
def test_a_call_on_another_object_is_never_the_same(desk, done, kind):
    def close(name):
        if kind == "library object":
            return Account("", done, client=httpx.Client(headers={"Tenant": name})).close("fraud")
        return {
            "method": Account(name, done).close,
            "slots": lambda _: Card(name).block(),
            "bound": lambda _: guarded(Card.block.__wrapped__.__get__(Card(name)))(),
            "closure": guarded(lambda reason: done.append(name)),
        }[kind]("fraud")

    name = drifting("ann", "bob")
    run = approve(desk, desk.start(returning(lambda: close(name()))))

    assert (done, "same" in desk.review(run).verdicts) == ([], False)
    assert approve(desk, run).status == "completed"


def test_an_equal_object_made_afresh_is_the_same(desk, done):
    def close():
        Account("ann", done, lock=threading.Lock(), client=httpx.Client()).close("fraud")

    assert (approve(desk, desk.start(returning(close))).status, done) == ("completed", ["ann"])


def test_an_object_that_cannot_be_read_stops_the_run_before_anyone_is_asked(desk, done):
    graph = returning(lambda: Account("ann", done, db=sqlite3.connect(":memory:")).close("fraud"))

    run = desk.start(graph)

    assert "holds a Connection" in run.error
    assert (done, run.reviews.count()) == ([], 0)


def test_an_object_that_outlasts_the_node_may_hold_a_connection_and_count_its_calls(desk):
    class Till:
        def __init__(self):
            self.db, self.paid = sqlite3.connect(":memory:"), []

        @guarded
        def pay(self, amount: int):
            self.paid.append(amount)

    till = Till()

    run = approve_all(desk, desk.start(in_a_row(("pay", lambda _: till.pay(1) or till.pay(2)))))

    assert (run.status, till.paid, run.reviews.count()) == ("completed", [1, 2], 2)


def test_an_id_that_a_validator_makes_up_is_the_one_that_was_shown(desk, done):
    class Order(BaseModel):
        reference: str = Field(default_factory=lambda: uuid4().hex)

    @guarded
    @tool(args_schema=Order)
    def order(reference):
        """Order."""
        done.append(reference)

    review = desk.review(desk.start(agent_calling([order], [("order", {})]), HELLO))

    assert (desk.decide(review).status, done) == ("completed", [review.args["reference"]])


@pytest.mark.parametrize(
    "question",
    [
        lambda name: ask(f"Delete {name}?"),
        lambda name: ask("Delete?", choices=["yes", name]),
        lambda name: interrupt(f"Delete {name}?"),
        lambda name: interrupt({"question": "Delete?", "customer": name}),
    ],
    ids=["ask", "choices", "interrupt", "payload"],
)
@pytest.mark.parametrize("verdict", ["answer", "same"])
def test_an_answer_about_one_customer_is_not_given_for_another(desk, question, verdict):
    name = drifting("ann", "bob")
    run = answer(desk, desk.start(returning(lambda: question(name()))), "yes")
    review = desk.review(run)
    assert "The same question, or a new one?" in open_page(review).text

    other = "bob" if review.choices else "no"
    run = answer(desk, run, other) if verdict == "answer" else say_same(desk, run)

    assert final_state(desk, run)["result"] == (other if verdict == "answer" else "yes")


def test_a_draft_that_was_written_again_is_not_accepted_unseen(desk):
    draft = drifting("Dear Ann", "Dear Bob")

    run = approve(desk, desk.start(returning(lambda: review_output(draft()))))

    assert desk.review(run).args == {"text": "Dear Bob"}


def test_a_question_that_its_node_ends_without_is_withdrawn_at_once(desk, bank):
    asks = drifting(True, False)
    graph = side_by_side(
        ("a", lambda state: {"note": ask("Why?") if asks() else ""}),
        ("b", lambda state: {"log": [bank.pay(20), bank.pay(30)]}),
    )

    run = desk.decide(next(r for r in open_reviews(desk.start(graph)) if r.action))

    assert [review.args for review in open_reviews(run)] == [{"amount": 30}]


@pytest.fixture(params=["subgraph", "task", "subgraph with a memory"])
def delegate(request, refund):
    def clerk(state):
        return {"result": refund(state["note"])}

    if request.param == "task":
        return lambda name: task(clerk)({"note": name}).result()["result"]
    child = in_a_row(clerk, checkpointer=True if "memory" in request.param else None)
    return lambda name: child.invoke({"note": name})["result"]


@pytest.mark.parametrize("verdict", ["approve", "same"])
def test_a_sub_agent_given_another_input_does_not_go_on_with_the_old(desk, done, delegate, verdict):
    name = drifting("ann", "bob")
    run = approve(desk, desk.start(returning(lambda: delegate(name()))))
    assert (desk.review(run).args["customer"], done) == ("bob", [])

    run = desk.decide(desk.review(run), verdict)

    paid = "bob" if verdict == "approve" else "ann"
    assert (final_state(desk, run)["result"], done) == (f"refunded {paid}", [paid])


def test_sub_agents_may_be_called_in_any_order(desk, done, delegate):
    order = drifting("ab", "ab", "ba")
    graph = returning(lambda: {name: delegate(name) for name in order()})

    run = approve_all(desk, desk.start(graph))

    assert final_state(desk, run)["result"] == {"a": "refunded a", "b": "refunded b"}
    assert done == ["a", "b"]


def test_a_sub_agent_with_a_memory_takes_its_input_after_a_pause_in_the_node(desk, done, refund):
    clerk = in_a_row(("pay", lambda state: {"result": refund(state["note"])}), checkpointer=True)
    graph = in_a_row(("serve", lambda state: ask("Ready?") and clerk.invoke(state)))
    name = desk.add_agent(graph)

    first = approve_all(desk, desk.start(name, {"note": "ann"}))
    second = approve_all(desk, desk.start(name, {"note": "bob"}, thread=first.thread))

    assert (final_state(desk, second)["result"], done) == ("refunded bob", ["ann", "bob"])


def test_a_released_breakpoint_is_not_taken_for_another_inputs(desk):
    child, name = in_a_row(logs("send"), interrupt_before=["send"]), drifting("ann", "bob")

    run = approve(desk, desk.start(returning(lambda: child.invoke({"note": name()}))))

    assert "another input than the one that was reviewed" in run.error


class Wordy(BaseChatModel):
    """Never words a call, or numbers it, the same way twice."""

    asked: list = []
    _llm_type = "wordy"

    def _generate(self, messages, *_, **__):
        self.asked.append(1)
        call = {"name": "refund", "args": {"customer": f"ann{len(self.asked)}"}, "id": uuid4().hex}
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=[call]))])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_models_reply_is_replayed_so_one_approval_is_enough(desk, done, refund, is_async):
    model, refund = Wordy(), tool(refund, description="Refund.")

    def node(state):
        return {"result": refund.invoke(model.invoke("Hello").tool_calls[0]).content}

    async def node_async(state):
        return {"result": refund.invoke((await model.ainvoke("Hello")).tool_calls[0]).content}

    run = approve(desk, desk.start(in_a_row(node_async if is_async else node)))

    assert (final_state(desk, run)["result"], len(model.asked)) == ("refunded ann1", 1)
    assert not Recording.objects.exists()


def test_a_model_asked_something_else_is_really_asked(desk, done, refund):
    model, refund, times = Wordy(), tool(refund, description="Refund."), count()
    graph = returning(lambda: refund.invoke(model.invoke(f"It is {next(times)}").tool_calls[0]))

    run = say_same(desk, approve(desk, desk.start(graph)))

    assert (run.status, done) == ("completed", ["ann1"])


def test_a_hand_written_loop_that_reuses_a_call_id_makes_two_calls(desk, done, refund):
    refund = tool(refund, description="Refund.")
    call = {"name": "refund", "args": {"customer": "ann"}, "id": "0", "type": "tool_call"}

    run = approve_all(
        desk, desk.start(returning(lambda: [refund.invoke(call), refund.invoke(call)]))
    )

    assert (run.status, done) == ("completed", ["ann", "ann"])


def test_a_node_that_stops_asking_does_not_get_past_a_no(desk, bank):
    limit = drifting(100, 1_000)

    def check(state):
        if limit() < 500 and not interrupt("Pay 500?"):
            raise ActionRejected("No")

    run = answer(desk, desk.start(in_a_row(check, ("pay", lambda _: bank.record(500)))), False)

    assert (run.status, bank.paid) == ("cancelled", [])
    assert "went on without asking" in run.error


def test_a_withdrawn_question_that_comes_back_is_asked_anew(desk):
    name = drifting("ann", "bob", "bob", "ann")
    run = desk.start(returning(lambda: "deleted" if interrupt(f"Delete {name()}?") else "kept"))
    with transaction.atomic():
        wake(run)
    bob = open_reviews(desk.work(run))[-1]
    with killed_at(DatabaseGate, "end_visit", after=True):
        desk.decide(bob, "answer", answer=False)

    assert desk.review(desk.work(run)).prompt == "Delete ann?"
