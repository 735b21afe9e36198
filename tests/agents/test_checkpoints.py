from uuid import uuid4

import pytest
from django.db import connection
from psycopg import Error

from agents import checkpoints
from agents.checkpoints import hold_thread
from tests.support.waiting import wait_for

on_postgres = pytest.mark.skipif(
    connection.vendor != "postgresql", reason="Runs with TEST_DATABASE=postgres"
)


def is_free(thread):
    with hold_thread(thread) as saver:
        return saver is not None


def test_a_thread_has_one_holder_at_a_time(desk):
    thread = uuid4()

    with hold_thread(thread):
        assert [is_free(thread), is_free(thread), is_free(uuid4())] == [False, False, True]

    assert is_free(thread)


@on_postgres
def test_a_holder_keeps_its_thread_only_while_its_heart_beats(desk, monkeypatch):
    monkeypatch.setattr(checkpoints, "SILENCE_SECONDS", 1.5)
    alive, frozen = uuid4(), uuid4()

    with hold_thread(alive):
        with pytest.raises(Error), hold_thread(frozen) as saver, saver.lock:
            wait_for(lambda: is_free(frozen), "PostgreSQL to hang up")

        assert not is_free(alive)
