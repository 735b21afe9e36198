import signal
from datetime import timedelta

import pytest
import time_machine
from celery import Celery
from django.utils import timezone

from approvals.core.runs import control, wakeups
from tests.agents.kit import Bank, returning
from tests.support.desk import user
from tests.support.messages import messages_in, wait_until_sent
from tests.support.servers import Redis
from tests.support.waiting import wait_for


@pytest.fixture
def broker(monkeypatch):
    """A real Redis, with no worker behind it."""
    redis = Redis()
    wait_until_sent()
    with Celery(broker=redis.url, set_as_current=False, fixups=[]) as app:
        app.conf.broker_transport_options = {"max_retries": 0}
        monkeypatch.setattr(wakeups, "_app", lambda: app)
        yield redis
    redis.stop()


def start_run():
    return control.start_run("agent", {}, user("app", "agent"))


def test_a_message_carries_only_the_runs_id_and_tells_a_decided_run_from_a_new_one(desk, broker):
    run = desk.decide(desk.review(desk.start(returning(lambda: Bank().pay(20)))))

    assert messages_in(wakeups._app()) == [
        (task, str(run.pk)) for task in ("hitl.start_run", "hitl.advance_run")
    ]


@pytest.mark.parametrize("fault", ["stop", "become_replica"])
def test_a_run_is_accepted_whatever_the_broker_says(desk, broker, caplog, fault):
    getattr(broker, fault)()

    run = start_run()

    wait_for(lambda: "the broker is down" in caplog.text, "the warning")
    assert list(wakeups.due_runs(begun=False)) == [run]


def test_no_request_waits_for_a_broker_that_hangs(desk, broker):
    broker.process.send_signal(signal.SIGSTOP)  # and this client has no time limit

    run = start_run()

    broker.process.send_signal(signal.SIGCONT)
    assert messages_in(wakeups._app()) == [("hitl.start_run", str(run.pk))]


def test_workers_leave_a_commands_run_to_it_for_a_moment(desk):
    with wakeups.as_own_worker():
        run = start_run()

    assert not wakeups.due_runs(begun=False)
    with time_machine.travel(timezone.now() + timedelta(seconds=5)):
        assert list(wakeups.due_runs(begun=False)) == [run]
