import signal
import time
from contextlib import ExitStack

import pytest
from django.core.cache import caches

from approvals.api import rate_limit
from hitl_site import environment
from tests.hitl_site.test_celery import certificate_for
from tests.support.api import Api
from tests.support.desk import user
from tests.support.servers import Redis, free_port


@pytest.fixture
def start_redis(settings, time_machine):
    time_machine.move_to(time.time(), tick=False)
    settings.HITL_REQUESTS_PER_MINUTE = 3

    def start(*options):
        server = Redis(*options)
        stack.callback(server.stop)
        settings.CELERY_BROKER_URL = server.url
        return server

    with ExitStack() as stack:
        yield start
    as_another_process()


def as_another_process():
    caches["process"].clear()
    rate_limit._shared_counts.cache_clear()


def statuses(api, count, *, spread=False):
    found = []
    for _ in range(count):
        if spread:
            as_another_process()
        found.append(api.get("/reviews").status_code)
    return found


def test_processes_share_one_limit_for_each_token_and_minute(start_redis, app, time_machine):
    server = start_redis()

    assert statuses(app, 4, spread=True) == [200, 200, 200, 429]
    assert app.get("/docs").json()["detail"] == "A token may make 3 requests a minute."
    assert statuses(Api(user("other", "agent")), 1) == [200]
    assert all(server.client.ttl(key) > 0 for key in server.client.scan_iter())
    time_machine.shift(60)
    assert statuses(app, 1) == [200]


def test_counting_takes_one_round_trip_and_no_query(start_redis, db, django_assert_num_queries):
    server = start_redis()
    rate_limit.count_request("token")
    before = server.client.info("stats")["total_reads_processed"]

    with django_assert_num_queries(0):
        rate_limit.count_request("token")

    assert server.client.info("stats")["total_reads_processed"] == before + 2  # one is INFO's own


def test_a_socket_url_names_its_database(start_redis, app, settings, tmp_path_factory):
    path = tmp_path_factory.mktemp("r") / "s"
    server = start_redis("--unixsocket", path)
    settings.CELERY_BROKER_URL = f"redis+socket://{path}?virtual_host=3"

    assert statuses(app, 4, spread=True) == [200, 200, 200, 429]
    assert [*server.client.info("keyspace")] == ["db3"]


@pytest.mark.parametrize(
    ("address", "is_trusted", "is_used"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("127.0.0.2", True, False)],
)
def test_a_certificate_is_verified(
    start_redis, app, settings, monkeypatch, tmp_path, address, is_trusted, is_used
):
    file, port = certificate_for(address, tmp_path / "redis.pem"), free_port()
    files = ("--tls-cert-file", file, "--tls-key-file", file)
    server = start_redis("--tls-port", port, *files, "--tls-auth-clients", "no")
    query = f"?ssl_ca_certs={file}" * is_trusted
    monkeypatch.setenv("REDIS_URL", f"rediss://127.0.0.1:{port}/0{query}")
    settings.CELERY_BROKER_URL = environment.redis()

    assert statuses(app, 1) == [200]
    assert server.client.dbsize() == is_used


FAULTS = {
    "down": (Redis.stop, Redis.start),
    "hung": (
        lambda server: server.process.send_signal(signal.SIGSTOP),
        lambda server: server.process.send_signal(signal.SIGCONT),
    ),
    "read-only": (
        lambda server: server.client.execute_command("REPLICAOF", "127.0.0.1", server.port),
        lambda server: server.client.execute_command("REPLICAOF", "NO", "ONE"),
    ),
}


@pytest.mark.parametrize("was_connected", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_while_redis_fails_a_process_counts_alone_and_stops_asking(
    start_redis, app, settings, monkeypatch, caplog, fault, was_connected
):
    monkeypatch.setattr(rate_limit, "RECONNECT_AFTER_SECONDS", 3_600)
    server, (cause, mend) = start_redis(), FAULTS[fault]
    if was_connected:
        rate_limit.count_request("another token")

    cause(server)
    assert statuses(app, 2) == [200, 200]
    mend(server)
    server.client.flushall()
    assert statuses(app, 2) == [200, 429]
    assert server.client.dbsize() == 0
    assert caplog.text.count("each process counts requests alone") == 1

    rate_limit._shared_counts(settings.CELERY_BROKER_URL).retry_at = 0
    statuses(app, 2)
    assert server.client.mget(server.client.keys()) == [b"2"]
