"""Graphs that hang or kill their process. `make faults` repeats these with real workers."""

from unittest import mock

import pytest
from django.db import OperationalError
from langgraph.graph import START, StateGraph

from agents.runtime.gate.database_gate import DatabaseGate
from approvals.core.runs import control, leases
from hitl_site.sdk import ask
from tests.support.desk import HOLDER, user


def queued(desk, node):
    graph = StateGraph(dict).add_node("node", node).add_edge(START, "node").compile()
    return control.start_run(desk.add_agent(graph), {}, user("app", "agent"))


def test_losing_the_gates_connection_does_not_fail_the_run(desk):
    run = queued(desk, lambda state: {"colour": ask("Which colour?")})

    lost = mock.patch.object(DatabaseGate, "consult", side_effect=OperationalError)
    with lost, pytest.raises(OperationalError):
        desk.work(run)

    assert desk.work(run).status == "waiting"


def test_a_run_that_has_crashed_is_not_begun_beside_runs_that_have_not(desk):
    run = queued(desk, lambda state: state)
    run.update(crashes=1)

    assert leases.begin(run.pk, HOLDER, most_crashes=0) is None
    assert leases.begin(run.pk, HOLDER, most_crashes=1).run == run
