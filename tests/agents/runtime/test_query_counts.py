"""Most of a run's cost is its queries, so each new one on these paths should be a choice."""

from contextlib import contextmanager
from unittest import mock

import pytest
from django.db.backends.utils import CursorWrapper

from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.turns import advance
from approvals.core.reviews.decisions import Ballot, decide
from hitl_site.sdk import guarded
from tests.agents.kit import SAFE, in_a_row, logs, returning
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


def test_a_step_takes_three_queries(desk):
    one, eleven = (in_a_row(*(logs(f"step{n}") for n in range(steps))) for steps in (1, 11))

    assert queries_to_run(desk, eleven) - queries_to_run(desk, one) == 10 * 3


def test_an_automatic_call_takes_fourteen_queries_however_many_came_before(desk, bank):
    record = guarded(**SAFE)(bank.record)

    def queries_for(calls):
        return queries_to_run(desk, returning(lambda: [record(n) for n in range(calls)]))

    assert queries_for(12) - queries_for(2) == 10 * 14


def test_a_decision_and_its_turn_take_a_fixed_number_of_queries(desk, bank):
    review, reviewer = desk.review(desk.start(returning(lambda: bank.pay(20)))), user("reviewer")

    with queries() as deciding:
        decide(review.pk, reviewer, Ballot("approve", version=1, confirm=True))
    with queries() as turn:
        advance(review.run_id, HOLDER)

    assert (len(deciding), len(turn), bank.paid) == (16, 35, [20])


def test_a_turn_reads_the_graphs_state_once_before_and_once_after(desk, bank):
    review = desk.review(desk.start(returning(lambda: bank.pay(20))))

    with mock.patch.object(
        HostedGraph, "live_state", autospec=True, side_effect=HostedGraph.live_state
    ) as live_state:
        run = desk.decide(review)

    assert (run.status, live_state.call_count) == ("completed", 2)
