"""Whoever has lost a run can write nothing more to it."""

import time
from uuid import uuid4

import pytest
from langgraph.config import get_store
from langgraph.graph import START, StateGraph

from agents.storage.databases import checkpoint_database, store_database
from approvals.core import heartbeats
from approvals.core.runs import control, holders, leases
from approvals.core.runs.holders import PATIENCE_WITH_COMMANDS, Holder
from approvals.models import Run
from tests.agents.kit import State, in_a_row, logs, side_by_side
from tests.support.desk import HOLDER, checkpoints_of, user


def queued(desk, graph, **more):
    return control.start_run(desk.add_agent(graph), {}, user("app", "agent"), **more)


def take_over():
    holders.free(holders.held_runs())
    assert leases.begin(Run.objects.get().pk, uuid4())


def everything_stored(run):
    with checkpoint_database().session() as session:
        others = ["writes"] if session.is_sqlite else ["checkpoint_writes", "checkpoint_blobs"]
        tables = ["checkpoints", *others]
        counts = [session.execute(f"SELECT count(*) FROM {table}") for table in tables]
    with store_database().session() as session:
        counts += session.execute("SELECT count(*) FROM hitl_store_items")
    return counts, run.steps.count(), run.events.count(), run.actions.count()


LATE = {
    "a checkpoint": lambda late, bank: in_a_row(late, logs("next")),
    "the last checkpoint": lambda late, bank: in_a_row(late),
    "a branch's output": lambda late, bank: side_by_side(
        late, ("other", lambda s: time.sleep(0.3))
    ),
    "a subgraph's checkpoint": lambda late, bank: in_a_row(("outer", in_a_row(late, logs("next")))),
    "an item": lambda late, bank: in_a_row(
        ("put", lambda s: late(s) or get_store().put(("a",), uuid4().hex, {}))
    ),
    "an action": lambda late, bank: in_a_row(("pay", lambda s: late(s) or bank.pay(20))),
    "a failure": lambda late, bank: in_a_row(("fail", lambda s: late(s) or 1 / 0)),
}


@pytest.mark.parametrize("what", LATE)
def test_after_a_takeover_nothing_is_written(desk, bank, what):
    at_takeover = []

    def late(state):
        take_over()
        at_takeover.append(everything_stored(run))

    run = queued(desk, LATE[what](late, bank))
    desk.work(run)

    assert (run.status, run.lease, run.holder is not None) == ("running", 2, True)
    assert [everything_stored(run)] == at_takeover


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_starts_only_once_its_checkpoint_is_stored(desk, is_async):
    def look(state, config):
        checkpoint = config["configurable"]["checkpoint_map"][""]
        return {"log": [(checkpoint,) in checkpoints_of(run, "checkpoint_id")]}

    async def wait(state):
        return {}

    run = queued(desk, in_a_row(("a", look), ("b", look), *[wait][:is_async]))

    assert desk.state(desk.work(run))["log"] == [True, True]


def test_a_call_in_the_edge_from_the_start_is_made_once(desk, bank):
    builder = StateGraph(State).add_node(*logs("a"))
    builder.add_conditional_edges(START, lambda state: bank.pay(20) and "a")

    run = desk.decide(desk.review(desk.start(builder)))

    assert (run.status, bank.paid) == ("completed", [20])


def test_a_follow_up_waits_for_the_worker_of_a_cancelled_run(desk):
    first = queued(desk, in_a_row(logs("a")))
    turn = leases.begin(first.pk, HOLDER)
    control.cancel_run(first.pk, "test")
    second = control.start_run("agent", {}, user("app"), thread=first.thread)

    assert desk.work(second).status == "queued"
    leases.let_go(turn.lease)
    assert desk.work(second).status == "completed"


@pytest.fixture
def in_production(desk, settings, monkeypatch):
    """An observer, and a run of another holder's."""
    observer = Holder()
    settings.HITL_PRODUCTION, settings.HITL_MISSED_BEATS = True, 3
    monkeypatch.setattr(holders, "_end_frozen_transactions", lambda dead: None)
    run = leases.begin(queued(desk, in_a_row(logs("a"))).pk, HOLDER).run

    def is_held_after(beats, meanwhile=lambda: None):
        for _ in range(beats):
            meanwhile()
            observer.free_runs_of_the_dead()
        run.refresh_from_db()
        return run.holder is not None

    return observer, is_held_after


def test_a_holder_keeps_its_runs_only_while_its_heart_beats(in_production):
    _, is_held_after = in_production

    assert is_held_after(10, lambda: heartbeats.beat(HOLDER, None))
    assert (is_held_after(2), is_held_after(1)) == (True, False)


def test_an_observer_that_was_cut_off_itself_counts_from_the_start(in_production):
    observer, is_held_after = in_production
    heartbeats.beat(HOLDER, None)

    assert is_held_after(3)
    observer.forget_silences()
    assert (is_held_after(3), is_held_after(1)) == (True, False)


def test_a_command_is_given_longer_and_does_not_count_as_a_worker(in_production):
    _, is_held_after = in_production
    heartbeats.beat(HOLDER, None, is_worker=False)

    assert not heartbeats.is_any_worker_alive()
    assert (is_held_after(3 * PATIENCE_WITH_COMMANDS), is_held_after(1)) == (True, False)


def test_embedded_a_holder_is_alive_for_as_long_as_it_has_its_lock(desk, settings):
    holder, observer = Holder(), Holder()
    holder.start()
    leases.begin(queued(desk, in_a_row(logs("a"))).pk, holder.id)

    observer.free_runs_of_the_dead()
    assert holders.held_runs().count() == 1
    holder.stop()
    observer.free_runs_of_the_dead()
    assert holders.held_runs().count() == 0
    assert not list(settings.HITL_DATA_DIR.glob(f"locks/{holder.id}*"))
