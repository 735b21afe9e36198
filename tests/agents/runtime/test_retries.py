"""A retry, by the graph or by a person, repeats only what failed and nobody dealt with."""

import asyncio
import threading
from contextvars import copy_context

import pytest
from django.db import OperationalError
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt

from agents.runtime.gate.database_gate import DatabaseGate
from approvals.core import kill_switch
from approvals.core.errors import Conflict
from approvals.core.runs import control, leases
from approvals.models import Run
from hitl_site.sdk import ask, guarded
from tests.agents.kit import (
    SAFE,
    State,
    answer,
    approve,
    approve_all,
    final_state,
    in_a_row,
    killed_at,
    open_reviews,
    retry,
    returning,
    side_by_side,
)
from tests.support.desk import user
from tests.support.pages import open_page


def retrying(node, **options):
    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).add_node("node", node, retry_policy=policy, **options)
    return builder.add_edge(START, "node")


def started_afresh(work, through):
    """`work`, inside something that LangGraph starts afresh when it retries the node."""
    child, job = returning(work), task(work, name="job")
    return lambda: child.invoke({})["result"] if through == "subgraph" else job().result()


def after_an_error(work):
    errors = [ConnectionError()]

    def flaky():
        if errors:
            raise errors.pop()
        return work()

    return flaky


def failing_once(name, bank):
    """A keyed tool whose first attempt fails before it pays."""
    errors = [ConnectionError(name)]

    def attempt(idempotency_key: str):
        if errors:
            raise errors.pop()
        return bank.record(name)

    attempt.__name__ = name
    return guarded(**SAFE)(attempt)


@pytest.mark.parametrize("by", ["policy", "person"])
def test_a_failure_that_the_node_worked_around_is_not_retried(desk, bank, by):
    card, mail = failing_once("card", bank), failing_once("mail", bank)
    credit = guarded(**SAFE)(bank.record)

    def node(state):
        try:
            card()
        except ConnectionError:
            credit("store credit")
        return {"result": mail()}

    run = desk.start(retrying(node)) if by == "policy" else retry(desk, desk.start(in_a_row(node)))

    assert (run.status, bank.paid) == ("completed", ["store credit", "mail"])


@pytest.mark.parametrize("through", ["subgraph", "task", "interrupt"])
def test_nor_is_one_that_it_worked_around_by_other_means(desk, bank, through):
    card, errors = failing_once("card", bank), [ConnectionError("later")]
    credit = started_afresh(lambda: bank.record("credit"), through)

    def node(state):
        try:
            card()
        except ConnectionError:
            interrupt("Take cash") if through == "interrupt" else credit()
        if errors:
            raise errors.pop()

    run = approve_all(desk, desk.start(retrying(node)))

    assert (run.status, "card" in bank.paid) == ("completed", False)


def test_a_failure_that_got_out_past_a_guarded_clean_up_is_retried(desk, bank):
    card, release = failing_once("card", bank), guarded(**SAFE)(lambda what: bank.record(what))

    def node(state):
        try:
            card()
        finally:
            release("unlock")

    assert (desk.start(retrying(node)).status, bank.paid) == ("completed", ["unlock", "card"])


def test_a_failure_that_the_node_reraised_as_another_is_retried(desk, bank):
    card = failing_once("card", bank)

    def node(state):
        try:
            card()
        except ConnectionError as error:
            raise ValueError("No luck") from error

    assert (retry(desk, desk.start(in_a_row(node))).status, bank.paid) == ("completed", ["card"])


def test_one_retry_covers_every_branch_that_failed(desk, bank):
    both = threading.Barrier(2, timeout=10)

    def branch(name):
        call = failing_once(name, bank)

        def node(state):
            try:
                call()
            finally:
                both.wait()

        return name, node

    run = retry(desk, desk.start(side_by_side(branch("a"), branch("b"))))

    assert (run.status, sorted(bank.paid)) == ("completed", ["a", "b"])


def test_one_retry_covers_a_tool_and_the_tool_inside_it(desk, bank):
    card = failing_once("card", bank)

    @guarded(**SAFE)
    def settle(idempotency_key: str):
        return card()

    assert final_state(desk, retry(desk, desk.start(returning(settle))))["result"] == "paid card"


@pytest.mark.parametrize("through", ["subgraph", "task"])
def test_a_retried_node_does_not_pay_again_through_what_it_starts_afresh(desk, bank, through):
    record, errors = guarded(**SAFE)(bank.record), [ConnectionError()]
    pay = started_afresh(lambda: record(5), through)

    def node(state):
        pay()
        if errors:
            raise errors.pop()

    run = desk.start(retrying(node))

    assert (run.status, run.actions.count(), bank.paid) == ("completed", 1, [5])


@pytest.mark.parametrize("through", ["subgraph", "task"])
def test_nor_does_it_when_a_pause_takes_it_back_to_its_first_attempt(desk, bank, through):
    record = guarded(**SAFE)(bank.record)
    pay = started_afresh(after_an_error(lambda: record(5)), through)

    run = answer(desk, desk.start(retrying(lambda state: {"result": [pay(), ask("More?")]})), "no")

    assert (final_state(desk, run)["result"], bank.paid) == (["paid 5", "no"], [5])


@pytest.mark.parametrize("through", ["subgraph", "task"])
def test_a_call_first_reached_on_a_retry_is_asked_about_once(desk, bank, through):
    pay = started_afresh(after_an_error(lambda: bank.pay(500)), through)

    run = approve(desk, desk.start(retrying(lambda state: {"result": pay()})))

    assert (run.status, bank.paid) == ("completed", [500])
    assert [action.status for action in run.actions.all()] == ["succeeded"]


def test_a_node_that_is_retried_after_its_timeout_does_not_pay_again(desk, bank):
    record, waits = guarded(**SAFE)(bank.record), [60]
    child = returning(lambda: record(5))

    async def node(state):
        await child.ainvoke({})
        await asyncio.sleep(waits.pop() if waits else 0)

    run = desk.start(retrying(node, timeout=3))

    assert (run.status, bank.paid) == ("completed", [5])


def test_another_nodes_retry_sends_no_repeated_call_to_a_person(desk, bank):
    record, stumble = guarded(**SAFE)(bank.record), after_an_error(list)
    twice = in_a_row(*((name, lambda state: {"result": record(5)}) for name in "ab"))
    builder = retrying(lambda state: {"log": stumble()}).add_node("twice", twice)

    run = desk.start(builder.add_edge("node", "twice"))

    assert (run.status, bank.paid) == ("completed", [5, 5])


def test_equal_calls_on_a_retry_have_a_review_each(desk, bank):
    child = side_by_side(*((name, lambda state: {"log": [bank.pay(50)]}) for name in "ab"))
    pay_both = after_an_error(lambda: child.invoke({}))

    run = desk.start(retrying(lambda state: pay_both()))

    assert len(open_reviews(run)) == 2
    assert (approve_all(desk, run).status, bank.paid) == ("completed", [50, 50])


@pytest.mark.parametrize("stop", ["cancel", "deny"])
def test_a_person_is_asked_what_happened_when_a_retry_by_key_is_stopped(desk, bank, stop):
    review = desk.review(desk.start(returning(lambda: bank.pay_with_key(20))))
    with killed_at(DatabaseGate, "report"):
        desk.decide(review)

    if stop == "cancel":
        kill_switch.engage(user("admin", "admin"))
        control.cancel_run(desk.work(review.run).pk, "test")
    else:
        desk.publish("rules: [{name: none, when: 'true', then: deny}]")
    run = desk.work(review.run)

    assert (run.actions.get().status, bank.paid) == ("unknown", [20])
    assert desk.review(run).kind == "unknown_outcome"


def test_a_run_whose_node_left_a_call_running_cannot_be_retried_past_it(desk, bank):
    began, may_end = threading.Event(), threading.Event()
    slow = guarded(**SAFE)(lambda: began.set() or may_end.wait(10))
    threads = []

    def careless(state):
        threads.append(threading.Thread(target=copy_context().run, args=[slow]))
        threads[0].start()
        began.wait(10)

    run = desk.start(in_a_row(careless, ("ship", lambda state: bank.record(1))))
    may_end.set()
    threads[0].join()

    assert ("Wait for that thread" in run.error, bank.paid) == (True, [])
    with pytest.raises(Conflict, match="Start a new run"):
        retry(desk, run)
    page = open_page(run).text
    assert ("start a new run" in page, "Retry from" in page) == (True, False)


def test_a_nodes_own_database_error_is_what_the_run_fails_with_in_the_end(desk):
    def node(state):
        raise OperationalError("no such table: orders")

    run = control.start_run(desk.add_agent(in_a_row(node)), {}, user("app", "agent"))
    for _ in range(leases.MAX_CRASHES - 1):
        with pytest.raises(OperationalError):
            desk.work(run)

    assert desk.work(Run.objects.get()).error == "OperationalError: no such table: orders"
