"""A site that cannot store anything says so, wherever it is asked."""

import os
import resource
import sqlite3
from pathlib import Path

import psycopg
import pytest
from django.db import OperationalError, connection

from approvals.core.outages import outage_behind
from tests.support.api import Api
from tests.support.desk import user
from tests.support.servers import require_program
from tests.support.site import HITL, PASSWORD, Site
from tests.support.waiting import wait_for

CALL = {"agent": "billing", "tool": "refund", "args": {}}


def readiness(site):
    reply = site.http.get(f"{site.url}/readyz")
    return reply.status_code, reply.json()["status"]


def assert_says(site, cause):
    """The API and a page, each on a request that writes."""
    reply = wait_for(lambda: (r := site.post("/actions", CALL, "app")).is_error and r, "a refusal")
    assert (reply.status_code, reply.json()["errors"]) == (503, {})
    assert cause in reply.json()["detail"]

    form = {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": "a" * 32}
    page = site.http.post(
        f"{site.url}/login/", data=form, headers={"Cookie": f"hitl_csrf={'a' * 32}"}
    )
    assert (page.status_code, page.headers["Content-Type"][:9]) == (503, "text/html")
    assert cause in page.text


def assert_command_says(site, cause, *command):
    done = site.hitl(*command, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert cause in done.stderr


def run_under(site, *wrapper):
    site.program = site.folder / "wrapped-hitl"
    site.program.write_text(f'#!/bin/sh\nexec {" ".join(wrapper)} {HITL} "$@"\n')
    site.program.chmod(0o700)


def test_a_full_disk(tmp_path):
    with Site(tmp_path).start() as site:
        before = resource.prlimit(site.server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(site.server.pid, resource.RLIMIT_FSIZE, (1_000, before[1]))

        assert readiness(site) == (503, "the disk is full")
        assert_says(site, "the disk is full")

        resource.prlimit(site.server.pid, resource.RLIMIT_FSIZE, before)
        assert readiness(site) == (200, "ok")
        assert site.post("/actions", CALL, "app").status_code == 201

        run_under(site, require_program("prlimit", "util-linux"), "--fsize=1000")
        assert_command_says(site, "the disk is full", "token", "app")


def test_a_read_only_folder_or_database(tmp_path):
    with Site(tmp_path) as site:
        if os.geteuid() == 0:  # root would write all the same
            run_under(
                site, require_program("setpriv", "util-linux"), "--bounding-set=-dac_override"
            )
        site.start()
        folder = Path(site.env["HITL_DATA_DIR"])

        folder.chmod(0o500)
        assert readiness(site) == (503, "the data folder is read-only")
        folder.chmod(0o700)
        assert readiness(site) == (200, "ok")

        (folder / "hitl.sqlite3").chmod(0o400)
        assert readiness(site) == (503, "the database is read-only")
        assert_says(site, "read-only")
        assert_command_says(site, "read-only", "token", "app")

        (folder / "locks" / "secret_key.lock").unlink(missing_ok=True)
        (folder / "locks").chmod(0o500)
        assert_command_says(site, f"cannot write in {folder}. Permission denied.", "serve")


@pytest.mark.parametrize("has_served", [False, True])
def test_a_read_only_postgresql(postgres, tmp_path, has_served):
    with (
        Site(tmp_path, postgres, WEB_CONCURRENCY=1).start(workers=0) as site,
        psycopg.connect(postgres.url("postgres"), autocommit=True) as owner,
    ):
        name = site.env["DATABASE_URL"].rpartition("/")[2]
        if has_served:
            assert site.get("/reviews").status_code == 200
        owner.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        owner.execute(others, [name])

        assert readiness(site) == (503, "the database is read-only")
        assert_says(site, "the database is read-only")
        assert_command_says(site, "the database is read-only", "token", "app")
        check = ("check", "--deploy", "--database", "default")
        assert_command_says(site, "Nothing can be stored: the database is read-only", *check)

        owner.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        wait_for(lambda: readiness(site) == (200, "ok"), "the site to be ready")
        wait_for(lambda: site.post("/actions", CALL, "app").status_code == 201, "a write")


@pytest.mark.parametrize(
    ("error", "status"), [(RuntimeError("s3cret"), 500), (OperationalError, 503)]
)
def test_any_server_error_is_in_the_form_that_its_caller_reads(db, client, error, status):
    api = Api(user("app", "agent"))
    client.force_login(user("reviewer"))
    api.client.raise_request_exception = client.raise_request_exception = False

    def fail(*_):
        raise error

    with connection.execute_wrapper(fail):
        reply, page = api.get("/reviews"), client.get("/")
        live = client.get("/", headers={"HX-Request": "true"})

    assert [each.status_code for each in (reply, page, live)] == [status] * 3
    assert [*reply.json()] == ["detail", "errors"]
    assert "<h1>" in page.text
    assert "s3cret" not in reply.text + page.text
    assert live["Content-Type"].startswith("text/plain") == (status == 503)


def test_a_wrong_query_or_someone_elses_file_is_no_outage(db):
    with pytest.raises(Exception, match="nowhere") as raised, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM nowhere")

    for error in (raised.value, sqlite3.Error(), PermissionError(13, "Denied", "/elsewhere")):
        assert outage_behind(error) is None
