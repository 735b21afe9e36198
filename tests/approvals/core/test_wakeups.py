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
    """The runs' ids, in the order that a worker would get them."""
    with wakeups._app().connection_for_read() as connection:
        channel, ids = connection.default_channel, []
        while message := channel.basic_get("celery", no_ack=True):
            ids.append(message.decode()[0][0])
    return ids


def start_runs(count):
    return [str(control.start_run("agent", {}, user("app", "agent")).pk) for _ in range(count)]


def sweep_later():
    with time_machine.travel(timezone.now() + timedelta(seconds=5)):
        wakeups.resend_nudges()


def test_a_decided_run_goes_ahead_of_new_ones(desk, broker):
    waiting = desk.start(returning(lambda: Bank().pay(20)))
    take_messages()
    new = start_runs(3)

    desk.decide(desk.review(waiting))

    assert take_messages() == [str(waiting.pk), *new]


def test_of_runs_that_only_wait_their_turn_the_sweep_resends_just_the_oldest(desk, broker):
    new = start_runs(10)

    sweep_later()

    assert take_messages() == [*new, new[0]]


@pytest.mark.parametrize(("in_production", "copies"), [(True, 1), (False, 2)])
def test_only_in_production_does_a_worker_get_time_before_the_sweep_resends(
    desk, broker, settings, in_production, copies
):
    settings.HITL_PRODUCTION = in_production
    with time_machine.travel(timezone.now(), tick=False):
        new = start_runs(1)
        wakeups.resend_nudges()

    assert take_messages() == new * copies


def test_the_sweep_resends_every_run_that_an_emptied_broker_lost(desk, broker):
    lost = start_runs(10)
    broker.client.flushall()
    later = start_runs(3)

    sweep_later()

    assert take_messages() == [*later, *lost]


def test_the_sweep_survives_a_broker_that_is_down(desk, broker, caplog):
    start_runs(3)
    broker.stop()

    sweep_later()

    assert "the broker is down" in caplog.text
