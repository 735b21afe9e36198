import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest
from django.db import DatabaseError, connection, transaction

from approvals.models import Run
from hitl_site.backends import sharing

on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="Needs a server")


@pytest.fixture
def pool(transactional_db):
    connection.close_pool()
    connection.shared.limit(2)
    yield connection.shared
    connection.shared.places = None


def used_connection():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        return connection.connection


def test_many_threads_that_stay_alive_share_a_few_connections(pool):
    all_done = threading.Barrier(30, timeout=60)

    def work(_):
        with transaction.atomic():
            used = used_connection()
        Run.objects.count()
        all_done.wait()
        return used

    with ThreadPoolExecutor(30) as threads:
        assert len(set(threads.map(work, range(30)))) <= 2


def test_errors_lose_no_place_in_the_pool(pool):
    def fail(atomic):
        with transaction.atomic() if atomic else nullcontext(), connection.cursor() as cursor:
            cursor.execute("SELECT * FROM nowhere")

    for atomic in (False, True) * 3:
        with pytest.raises(DatabaseError):
            fail(atomic)

    assert [pool.places.acquire(blocking=False) for _ in range(3)] == [True, True, False]


def test_a_connection_that_has_been_idle_is_replaced(pool, monkeypatch):
    first = used_connection()
    assert used_connection() is first

    monkeypatch.setattr(sharing, "LONGEST_IDLE_SECONDS", 0)
    assert used_connection() is not first


@on_postgres
def test_a_connection_that_the_server_has_ended_is_never_lent(pool):
    with closing(connection.copy()) as other, other.cursor() as cursor:
        ended = used_connection()
        cursor.execute("SELECT pg_terminate_backend(%s, 60000)", [ended.info.backend_pid])

        assert used_connection() is not ended
