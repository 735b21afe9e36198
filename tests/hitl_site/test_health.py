import math
from datetime import timedelta
from uuid import uuid4

import pytest
import time_machine
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from approvals.accounts.users import issue_token
from approvals.core import heartbeats
from approvals.core.runs import control
from approvals.models import Review
from tests.support.desk import user
from tests.support.project import workbench_graphs as graphs
from tests.support.work import refund

BANNER = "No worker is running."


def scrape(client, role="reviewer"):
    token = issue_token(user(role, role), "test")
    return client.get("/metrics", headers={"Authorization": f"Bearer {token}", "Host": "10.0.0.7"})


def gauges(client):
    families = text_string_to_metric_families(scrape(client).text)
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([s.name.removeprefix("hitl_"), *s.labels.values()]): s.value for s in samples}


def test_a_process_is_ready_only_once_the_database_has_its_migrations(db, client):
    applied = MigrationRecorder(connection).migration_qs.filter(app="approvals").latest("id")
    applied.delete()
    reply = client.get("/readyz")
    assert (reply.status_code, reply.json()["status"]) == (503, "the database needs `hitl migrate`")
    assert client.get("/healthz").status_code == 200

    applied.save()

    assert client.get("/readyz", headers={"Host": "10.0.0.7"}).status_code == 200


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_without_the_database_the_answer_is_503(db, client, path):
    def refuse(*_):
        raise OperationalError

    with connection.execute_wrapper(refuse):
        assert client.get(path, headers={"Authorization": "Bearer x"}).status_code == 503


def test_metrics_need_the_token_of_someone_who_reviews(db, client):
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer é"}).status_code == 401
    assert [scrape(client, role).status_code for role in ("agent", "admin")] == [403, 200]


def test_an_empty_site_has_every_gauge(db, client):
    found = gauges(client)

    assert found["queue_depth approval"] == found["oldest_wait_seconds"] == found["workers"] == 0
    assert math.isnan(found["decision_seconds 50"])
    assert found["sweep_age_seconds"] == math.inf


def test_metrics_describe_the_queue_and_leave_spot_checks_out_of_it(desk, client):
    with time_machine.travel(timezone.now(), tick=False) as clock:
        reviews = [desk.review(desk.start(graphs.caller, refund())) for _ in range(6)]
        for review in reviews[:3]:
            clock.shift(10)
            desk.decide(review)
        for review, kind, age in (
            (reviews[3], "spot_check", 900),
            (reviews[4], "unknown_outcome", 60),
        ):
            opened = timezone.now() - timedelta(seconds=age)
            Review.objects.filter(pk=review.pk).update(kind=kind, created_at=opened)
        control.start_run("agent", {}, user("app"))
        heartbeats.beat(uuid4(), timezone.now() - timedelta(seconds=2))

        found = gauges(client)

    assert {name: value for name, value in found.items() if value} == {
        "queue_depth approval": 1,
        "queue_depth unknown_outcome": 1,
        "oldest_wait_seconds": 60,
        "unknown_outcomes": 1,
        "open_spot_checks": 1,
        "decision_seconds 50": 20,
        "decision_seconds 95": 30,
        "busy_runs queued": 1,
        "workers": 1,
        "sweep_age_seconds": 2,
    }


@pytest.mark.parametrize("path", ["/", "/runs/", "/account/", "/admin/"])
def test_pages_carry_a_banner_while_no_worker_is_alive(db, client, settings, path):
    client.force_login(user("admin", "admin"))
    settings.HITL_PRODUCTION = True
    assert "start <code>hitl worker</code>" in client.get(path, follow=True).text

    heartbeats.beat(uuid4(), None)
    assert BANNER not in client.get(path, follow=True).text

    with time_machine.travel(timezone.now() + heartbeats.DEAD_AFTER):
        assert BANNER in client.get(path, follow=True).text


def test_a_live_page_gains_the_banner_when_the_last_worker_stops(db, client):
    client.force_login(user("reviewer"))
    for worker in (workers := [uuid4(), uuid4()]):
        heartbeats.beat(worker, None)
    poll = {"HX-Request": "true", "Seen": client.get("/runs/").context["seen"]}

    heartbeats.sign_off(workers[0])
    assert client.get("/runs/", headers=poll).status_code == 204

    heartbeats.sign_off(workers[1])
    assert BANNER in client.get("/runs/", headers=poll).text
