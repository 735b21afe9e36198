import datetime
import ipaddress
import threading

import pytest
from celery import Celery
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agents.runtime.heartbeat_thread import HeartbeatThread
from approvals.core import heartbeats
from approvals.core.runs import control, wakeups
from approvals.core.runs.holders import Holder
from approvals.models import Heartbeat
from hitl_site.celery import app
from hitl_site.worker import loops
from tests.support.desk import user
from tests.support.messages import messages_in
from tests.support.servers import Redis, free_port
from tests.support.site import Site
from tests.support.waiting import wait_for


def test_a_workers_loops_sweep_beat_and_sign_off(transactional_db, monkeypatch):
    monkeypatch.setattr(loops, "check_again", lambda: None)
    before, heartbeat = set(threading.enumerate()), HeartbeatThread(Holder(), is_worker=True)
    parts = heartbeat, loops.Loops(heartbeat)

    for part in parts:
        part.start()
    wait_for(Heartbeat.objects.filter(swept_at__isnull=False).exists, "a heartbeat after a sweep")
    started = set(threading.enumerate()) - before
    for part in parts:
        part.stop()

    assert {thread.name for thread in started} >= {"heartbeat", "sweep", "dispatcher", "jobs"}
    wait_for(lambda: not any(thread.is_alive() for thread in started), "the loops to end")
    assert not heartbeats.is_any_worker_alive()


def test_an_agents_own_celery_app_and_variables_get_none_of_our_messages(desk, monkeypatch):
    messages_in(app)
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", "unknown://theirs")
    Celery("theirs")

    try:
        run = control.start_run("agent", {}, user("app", "agent"))
    finally:
        app.set_current()

    assert messages_in(app) == [(wakeups.START_TASK, str(run.pk))]
    brokers = (app.connection_for_read(), app.connection_for_write())
    assert [broker.transport_cls for broker in brokers] == ["memory"] * 2
    assert type(app._get_backend()).__name__ == "DisabledBackend"


def certificate_for(address, file):
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(private + builder.add_extension(host, False).sign(key, None).public_bytes(pem))
    return file


@pytest.mark.parametrize(
    ("address", "is_trusted", "is_accepted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("127.0.0.2", True, False)],
)
def test_the_certificate_of_redis_is_verified(postgres, tmp_path, address, is_trusted, is_accepted):
    file, port = certificate_for(address, tmp_path / "redis.pem"), free_port()
    server = Redis(
        "--tls-port",
        port,
        "--tls-cert-file",
        file,
        "--tls-key-file",
        file,
        "--tls-auth-clients",
        "no",
    )
    with Site(tmp_path, postgres) as site:
        site.env["REDIS_URL"] = (
            f"rediss://127.0.0.1:{port}/0" + f"?ssl_ca_certs={file}" * is_trusted
        )
        said = site.hitl("check", "--deploy", "--database", "default", check=False).stderr
    server.stop()

    assert ("certificate verify failed" in said, "hitl.E004" in said) == (not is_accepted,) * 2
