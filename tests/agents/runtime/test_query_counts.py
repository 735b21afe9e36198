"""Most of a run's cost is its queries, so each new one on these paths should be a choice.

PostgreSQL gets a transaction's writes as one statement, and SQLite one for each table.
"""

import threading
from contextlib import contextmanager
from unittest import mock

import pytest
from django.db import connection
from django.db.backends.utils import CursorWrapper
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from agents.runtime.turns import advance
from agents.storage.observer import namespace_of
from agents.storage.savers import Saver
from approvals.core.reviews.decisions import Ballot, decide
from hitl_site.sdk import ask, guarded
from tests.agents.kit import SAFE, State, in_a_row, logs, open_reviews, returning
from tests.support.desk import HOLDER, user


@contextmanager
def queries():
    """Those of every thread, since the gate has its own."""
    made, execute = [], CursorWrapper.execute

    def noting(self, sql, params=None):
        if sql.startswith(("WITH", "SELECT", "INSERT", "UPDATE", "DELETE")):
            made.append(sql)
        return execute(self, sql, params)

    with mock.patch.object(CursorWrapper, "execute", noting):
        yield made


def queries_to_run(desk, graph):
    name = desk.add_agent(graph)
    desk.start(name)  # whatever happens only once
    with queries() as made:
        assert desk.start(name).status == "completed"
    return len(made)


@pytest.fixture(autouse=True)
def _no_spot_checks(desk):
    desk.publish("spot_check_rate: 0")


def in_each(*, postgres, sqlite):
    return postgres if connection.vendor == "postgresql" else sqlite


def test_a_step_takes_one_statement(desk):
    one, three = (in_a_row(*(logs(f"step{n}") for n in range(steps))) for steps in (1, 3))

    added = queries_to_run(desk, three) - queries_to_run(desk, one)

    assert added == 2 * in_each(postgres=1, sqlite=2)


def test_an_automatic_call_takes_few_queries_however_many_came_before(desk, bank):
    record = guarded(**SAFE)(bank.record)

    def queries_for(calls):
        return queries_to_run(desk, returning(lambda: [record(n) for n in range(calls)]))

    assert queries_for(12) - queries_for(2) == 10 * in_each(postgres=4, sqlite=7)


def test_a_decision_and_its_turn_take_a_fixed_number_of_queries(desk, bank):
    review, reviewer = desk.review(desk.start(returning(lambda: bank.pay(20)))), user("reviewer")

    with queries() as deciding:
        decide(review.pk, reviewer, Ballot("approve", version=1, confirm=True))
    with queries() as turn:
        advance(review.run_id, HOLDER)

    assert (len(deciding), len(turn)) == in_each(postgres=(8, 16), sqlite=(12, 22))
    assert bank.paid == [20]


def queries_after_deciding(desk, review):
    ballot = (
        Ballot("answer", 1, answer=True)
        if review.kind == "question"
        else Ballot("approve", 1, confirm=True)
    )
    decide(review.pk, user("reviewer"), ballot)
    with queries() as made:
        advance(review.run_id, HOLDER)
    return len(made)


PAUSES = {
    "call": lambda bank, n: bank.pay(20 + n),
    "question": lambda bank, n: ask(f"Send {n}?", choices=[True, False]),
    "interrupt": lambda bank, n: interrupt(f"Send {n}?"),
    "approval": lambda bank, n: interrupt(
        {
            "action_requests": [{"name": "send", "args": {"n": n}}],
            "review_configs": [{"action_name": "send", "allowed_decisions": ["approve", "reject"]}],
        }
    ),
}


@pytest.mark.parametrize("kind", ["call", "question", "interrupt"])
def test_what_a_node_replays_costs_no_query(desk, bank, kind):
    run = desk.start(returning(lambda: [PAUSES[kind](bank, n) for n in range(8)]))

    counts = [queries_after_deciding(desk, desk.review(run)) for _ in range(7)]

    assert counts[-1] == counts[1]


@contextmanager
def releasing_for_each_saved_branch(semaphore):
    put_writes = Saver.put_writes

    def releasing(self, config, *args, **kwargs):
        put_writes(self, config, *args, **kwargs)
        if not namespace_of(config):
            semaphore.release()

    with mock.patch.object(Saver, "put_writes", releasing):
        yield


@pytest.mark.parametrize("nested", [False, True], ids=["nodes", "subgraphs"])
@pytest.mark.parametrize("kind", PAUSES)
def test_pauses_beside_the_one_that_is_decided_cost_no_query(desk, bank, kind, nested):
    def queries_among(count):
        paused = threading.Semaphore(0)

        def branch(state):
            result = PAUSES[kind](bank, state["amount"])
            # Pauses go with whatever is saved next. Ending last, this branch takes them all in
            # its first save; otherwise the threads' order would spread them over its others.
            assert all(paused.acquire(timeout=60) for _ in range(count - 1))
            return {"log": [result]}

        node = RunnableLambda(branch)
        child = in_a_row(("inner", node))
        builder = StateGraph(State).add_node(
            "one", (lambda state: {"log": child.invoke(state)["log"]}) if nested else node
        )
        builder.add_conditional_edges(
            START, lambda _: [Send("one", {"amount": n}) for n in range(count)]
        )
        run = desk.start(builder)
        with releasing_for_each_saved_branch(paused):
            made = queries_after_deciding(desk, open_reviews(run)[0])
        assert len(open_reviews(run)) == count - 1
        return made

    assert queries_among(20) == queries_among(3)
