from datetime import timedelta

import pytest
import time_machine
from celery import Celery
from django.utils import timezone

from approvals.core.runs import control, wakeups
from tests.agents.kit import Bank, returning
from tests.support.desk import user
from tests.support.servers import Redis


@pytest.fixture
def broker(monkeypatch):
    """A real Redis, with no worker behind it."""
    redis = Redis()
    with Celery(broker=redis.url, set_as_current=False, fixups=[]) as app:
        app.conf.broker_transport_options = {"max_retries": 0}
        monkeypatch.setattr(wakeups, "_app", lambda: app)
        yield redis
    redis.stop()


def take_messages():
    with wakeups._app().connection_for_read() as connection:
        channel, found = connection.default_channel, []
        while message := channel.basic_get("celery", no_ack=True):
            found.append((message.headers["task"], *message.decode()[0]))
    return found


def start_run():
    return control.start_run("agent", {}, user("app", "agent"))


def test_a_message_tells_a_decided_run_from_a_new_one(desk, broker):
    run = desk.decide(desk.review(desk.start(returning(lambda: Bank().pay(20)))))

    assert take_messages() == [
        (task, str(run.pk)) for task in ("hitl.start_run", "hitl.advance_run")
    ]


@pytest.mark.parametrize("fault", ["stop", "become_replica"])
def test_a_run_is_accepted_whatever_the_broker_says(desk, broker, caplog, fault):
    getattr(broker, fault)()

    run = start_run()

    assert "the broker is down" in caplog.text
    assert list(wakeups.due_runs(begun=False)) == [run]


def test_workers_leave_a_commands_run_to_it_for_a_moment(desk):
    with wakeups.as_own_worker():
        run = start_run()

    assert not wakeups.due_runs(begun=False)
    with time_machine.travel(timezone.now() + timedelta(seconds=5)):
        assert list(wakeups.due_runs(begun=False)) == [run]
