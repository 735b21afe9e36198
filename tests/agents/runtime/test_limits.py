"""Graphs that hang or kill their process. `make faults` repeats these with real workers."""

import threading
from unittest import mock

import pytest
from django.db import OperationalError
from langgraph.graph import START, StateGraph

from agents.runtime import quarantine, time_limit, turns
from agents.runtime.gate.database_gate import DatabaseGate
from agents.runtime.quarantine import SUSPECT_AFTER_CRASHES, Quarantine
from approvals.core.runs import control
from hitl_site.sdk import ask
from tests.support.desk import user


def queued(desk, node):
    graph = StateGraph(dict).add_node("node", node).add_edge(START, "node").compile()
    return control.start_run(desk.add_agent(graph), {}, user("app", "agent"))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(quarantine, "WAIT_SECONDS", 0)


def test_a_graph_that_hangs_is_stopped_and_can_be_retried(desk, settings, monkeypatch):
    monkeypatch.setattr(threading, "_register_atexit", lambda *_: None)
    mended, stopped = threading.Event(), threading.Event()

    def spin(state):
        try:
            while not mended.wait(0.01):
                pass
        finally:
            stopped.set()

    run, settings.HITL_TIME_LIMIT = queued(desk, spin), 2
    turns.advance(run.pk, time_limit.in_shared_process)

    run.refresh_from_db()
    assert "worked for over 2 seconds without pausing" in run.error
    assert stopped.wait(60)
    mended.set()
    assert desk.work(control.retry_run(run.pk, user("admin", "admin"))).status == "completed"


def test_losing_the_gates_connection_does_not_fail_the_run(desk):
    run = queued(desk, lambda state: {"colour": ask("Which colour?")})

    lost = mock.patch.object(DatabaseGate, "consult", side_effect=OperationalError)
    with lost, pytest.raises(OperationalError):
        desk.work(run)

    assert desk.work(run).status == "waiting"


def test_a_suspect_is_not_tried_beside_another_run(desk, impatient):
    run = queued(desk, lambda state: state)
    run.update(crashes=SUSPECT_AFTER_CRASHES)

    with turns._quarantine.admit(crashes=0):
        assert desk.work(run).status == "queued"

    assert desk.work(run).status == "completed"


@pytest.mark.parametrize(
    ("first", "second", "together"), [(0, 1, True), (0, 2, False), (2, 0, False), (2, 2, False)]
)
def test_only_runs_above_suspicion_share_a_process(impatient, first, second, together):
    process = Quarantine()

    with process.admit(first) as admitted, process.admit(second) as also_admitted:
        assert (admitted, also_admitted) == (True, together)

    with process.admit(second) as admitted:
        assert admitted
