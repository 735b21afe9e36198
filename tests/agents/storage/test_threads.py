from uuid import uuid4

import pytest
from django.db import connection
from psycopg import Error

from agents.sdk.host import on_host_thread
from agents.storage import threads
from agents.storage.threads import hold_thread
from hitl_site.sdk import guarded
from tests.agents.kit import SAFE, in_a_row, returning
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
    monkeypatch.setattr(threads, "SILENCE_SECONDS", 1.5)
    alive, frozen = uuid4(), uuid4()

    with hold_thread(alive):
        with pytest.raises(Error), hold_thread(frozen) as saver, saver.lock:
            wait_for(lambda: is_free(frozen), "PostgreSQL to hang up")

        assert not is_free(alive)


def hang_up_on(backend):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [backend])


def backend_of_this_thread():
    connection.ensure_connection()
    return connection.connection.info.backend_pid


def backend_of_next_holder(thread):
    with hold_thread(thread) as saver:
        return saver.conn.info.backend_pid


@pytest.fixture
def in_worker(desk, monkeypatch):
    spares = []
    monkeypatch.setattr(threads, "in_worker", lambda: True)
    monkeypatch.setattr(threads, "_spare_connections", lambda pid: spares)
    yield
    for spare in spares:
        spare.close()


@on_postgres
def test_a_worker_keeps_its_connection_but_not_the_lock_or_the_saver(in_worker):
    with hold_thread(uuid4()) as left_behind:
        backend = left_behind.conn.info.backend_pid

    assert backend_of_next_holder(uuid4()) == backend
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE pid = %s", [backend])
        assert cursor.fetchone() == (0,)
    with pytest.raises(TypeError, match="Invalid connection"):
        left_behind.delete_thread("any")


@on_postgres
def test_a_worker_replaces_a_kept_connection_that_has_died(in_worker):
    backend = backend_of_next_holder(uuid4())
    hang_up_on(backend)

    assert backend_of_next_holder(uuid4()) != backend


@on_postgres
def test_a_connection_is_not_kept_after_an_error(in_worker):
    with pytest.raises(ZeroDivisionError), hold_thread(uuid4()) as saver:
        raise ZeroDivisionError

    assert saver.conn.closed


@on_postgres
def test_a_result_is_stored_though_the_connection_died_while_the_tool_ran(desk, bank):
    gates_backend = on_host_thread(backend_of_this_thread)

    @guarded(**SAFE)
    def slow_tool():
        hang_up_on(gates_backend.result())
        return bank.record(1)

    run = desk.start(returning(lambda: slow_tool()))

    assert (run.status, run.actions.get().status) == ("completed", "succeeded")
    assert on_host_thread(backend_of_this_thread).result() != gates_backend.result()


@on_postgres
def test_an_async_graph_runs_though_the_gates_connection_died_before_it(desk):
    async def node(state):
        return {}

    hang_up_on(on_host_thread(backend_of_this_thread).result())

    assert desk.start(in_a_row(node)).status == "completed"
