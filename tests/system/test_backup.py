"""A restored database starts with agents stopped, however it was restored. No other does."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.support.servers import Postgres
from tests.support.site import PASSWORD, Site
from tests.support.waiting import wait_for
from tests.system.backups import (
    back_up,
    by_pointing_at_a_copy,
    copy_databases,
    data_of,
    in_place_of_the_folder,
    into_a_new_database,
    only_the_databases,
    over_the_folder,
    over_the_old_tables,
    query,
    restore,
    shut_down,
    through_sqlite,
    under_the_same_name,
)
from tests.system.conftest import PROJECT

WHY = "This database is not the one that the site last ran on"
GUNICORN, CELERY = (Path(sys.executable).with_name(name) for name in ("gunicorn", "celery"))
RELEASE = """
from approvals.models import KillSwitch, User
from approvals.core.kill_switch import release
release(KillSwitch.objects.engaged().get(), User.objects.get(username="admin"))
"""


def stops(site):
    """The reason for each switch that is on."""
    rows = query(site, "SELECT reason FROM approvals_killswitch WHERE released_at IS NULL")
    return [reason for (reason,) in rows]


def wait_until_held(site):
    held = "SELECT id FROM approvals_action WHERE held"
    wait_for(lambda: query(site, held), "the kill switch to hold the action")


def start_web_alone(site):
    address = ["--no-control-socket", "--bind", f"127.0.0.1:{site.port}"]
    site.server = site.spawn(GUNICORN, *address, "hitl_site.wsgi")
    site.wait_until_up()


def as_admin(site, path, **form):
    with httpx.Client(base_url=site.url, trust_env=False, follow_redirects=True) as browser:

        def submit(path, **form):
            token = {"csrfmiddlewaretoken": browser.cookies["hitl_csrf"]}
            return browser.post(path, data=form | token)

        submit(browser.get("/").url, username="admin", password=PASSWORD)
        return (submit(path, **form) if form else browser.get(path)).text


def waiting_payment(site, ledger):
    site.env["HITL_AGENTS"] = str(PROJECT)
    return site.wait_for_review(site.start().start_run("payer", ledger.input(100)))


def pay(site, review):
    site.decide(review)
    site.wait_for_run(review["run"], "completed")


@pytest.fixture
def embedded(tmp_path):
    with Site(tmp_path) as site:
        yield site


def check_each_is_noticed(site, ledger, ways):
    """One backup, restored again and again."""
    review = waiting_payment(site, ledger)
    backup = back_up(site)
    pay(site, review)
    for way in ways:
        site.kill()
        way(site, backup)
        site.start()

        assert [WHY in reason for reason in stops(site)] == [True], way.__name__
        assert site.decide(review).status_code == 201
        wait_until_held(site)
        assert len(ledger.lines()) == 1
    assert site.log.read_text().count(f"All agents are stopped. {WHY}") == len(ways)


def test_every_way_of_restoring_sqlite_stops_agents(embedded, ledger):
    ways = [over_the_folder, in_place_of_the_folder, only_the_databases, through_sqlite]
    check_each_is_noticed(embedded, ledger, [*ways, by_pointing_at_a_copy])


def test_every_way_of_restoring_postgres_stops_agents(tmp_path, postgres, ledger):
    with Site(tmp_path, postgres) as site:
        ways = [over_the_old_tables, under_the_same_name, into_a_new_database]
        check_each_is_noticed(site, ledger, ways)


def test_a_backup_of_a_running_site_that_was_then_killed_is_noticed(embedded, ledger):
    review = waiting_payment(embedded, ledger)
    copy_databases(data_of(embedded), backup := embedded.folder / "backup")
    pay(embedded, review)
    embedded.kill()

    through_sqlite(embedded, backup)
    embedded.start()

    assert "it lacks changes that the site has already made" in stops(embedded)[0]


def test_the_site_says_why_and_goes_on_once_an_admin_has_checked(site, ledger):
    untouched = waiting_payment(site, ledger)
    inputs = [ledger.input(200, keyed=True), ledger.input(300)]
    keyed, keyless = (site.wait_for_review(site.start_run("payer", input)) for input in inputs)
    backup = back_up(site)
    pay(site, keyed)
    pay(site, keyless)
    site.kill()

    restore(site, backup)
    site.start()

    assert f"The site switched it on by itself. {WHY}" in as_admin(site, "/")
    events = map(json.loads, site.hitl("audit", "export").stdout.splitlines())
    (stop,) = (event for event in events if event["kind"] == "kill_switch.engaged")
    assert (stop["actor"], WHY in stop["data"]["reason"]) == ("system", True)
    site.decide(untouched)
    site.decide(keyed)
    site.decide(keyless, "answer", answer="It was paid before the restore.")
    wait_until_held(site)
    assert len(ledger.lines()) == 2
    site.shell(RELEASE)
    runs = [site.wait_for_run(each["run"], "completed") for each in (untouched, keyed, keyless)]
    results = [run["state"]["result"] for run in runs]
    assert results == ["paid 100", "paid 200", "It was paid before the restore."]
    lines = sorted(ledger.lines(), key=lambda line: line["amount"])
    assert [line["amount"] for line in lines] == [100, 200, 200, 300]
    assert lines[1]["key"] == lines[2]["key"]
    site.hitl("audit", "verify")
    site.kill()
    assert stops(site.start()) == []


def test_whichever_process_starts_first_holds_what_was_approved(site, ledger):
    review = waiting_payment(site, ledger)
    site.kill()
    start_web_alone(site)
    site.decide(review)
    call = {"agent": "billing", "tool": "refund", "args": {}}
    elsewhere = site.post("/actions", call, "app").json()["id"]
    site.decide(site.get("/reviews", status="open").json()["items"][0])
    backup = site.folder / "backup"
    if site.postgres:
        back_up(site)
    else:
        shut_down(site)
        shutil.copytree(data_of(site), backup)

    def restored():
        site.kill()
        restore(site, backup)
        return site

    start_web_alone(restored())
    refusal = site.post(f"/actions/{elsewhere}/claim", user="app")
    assert (refusal.status_code, "kill switch" in refusal.text) == (409, True)

    assert WHY in restored().hitl("resume", review["run"], check=False).stderr
    wait_until_held(site)

    restored().spawn(CELERY, "-A", "hitl_site", "worker")
    wait_until_held(site)
    assert ledger.lines() == []


def test_a_restore_under_a_running_site_is_noticed(site, ledger):
    review = waiting_payment(site, ledger)
    backup = back_up(site)
    pay(site, review)

    (under_the_same_name if site.postgres else through_sqlite)(site, backup)

    assert WHY in wait_for(lambda: stops(site), "agents to be stopped")[0]


def test_a_switch_that_was_on_in_the_backup_gains_the_reason(embedded):
    as_admin(embedded.start(), "/admin/approvals/killswitch/add/", reason="For the backup")
    shut_down(embedded)

    by_pointing_at_a_copy(embedded, data_of(embedded))

    (reason,) = stops(embedded.start())
    assert reason.startswith(WHY)
    assert reason.endswith("admin had already switched it on: For the backup")


def test_restarts_and_crashes_stop_nothing(site, ledger):
    review = waiting_payment(site, ledger)
    shut_down(site)
    site.start().kill()
    if site.postgres:
        site.postgres.stop()
        site.postgres.start()
    else:  # as a container's volume is: handed to its user, and mounted at another path
        subprocess.run(["chmod", "-R", "g+rX", data_of(site)], check=True)
        site.env["HITL_DATA_DIR"] = str(data_of(site).rename(site.folder / "mounted"))

    for _ in range(2):
        site.start_worker(1)
    pay(site.start(), review)

    wait_for(lambda: len(query(site, "SELECT id FROM approvals_heartbeat")) >= 4, "the workers")
    assert (stops(site), len(ledger.lines())) == ([], 1)


def test_a_new_database_beside_the_files_of_a_deleted_one_stops_nothing(embedded):
    embedded.start().kill()
    for file in data_of(embedded).glob("*.sqlite3*"):
        file.unlink()

    assert stops(embedded.start()) == []


def test_a_backup_from_before_there_was_a_fingerprint_is_noticed_on_sqlite(embedded, ledger):
    review = waiting_payment(embedded, ledger)
    copy_databases(data_of(embedded), backup := embedded.folder / "backup")
    pay(embedded, review)
    embedded.kill()

    through_sqlite(embedded, backup)
    query(embedded, "DELETE FROM approvals_databaseidentity")

    assert WHY in stops(embedded.start())[0]


def test_an_ordinary_role_notices_a_server_recovered_from_its_own_files(tmp_path):
    with closing(Postgres()) as server, Site(tmp_path, server) as site:
        with psycopg.connect(url := site.env["DATABASE_URL"], autocommit=True) as database:
            database.execute("CREATE ROLE plain LOGIN")
            database.execute(f"ALTER DATABASE {url.rpartition('/')[2]} OWNER TO plain")
            # As some hosted servers do. The rest of the fingerprint must work without it.
            database.execute("REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC")
        site.env["DATABASE_URL"] = url.replace("postgres@", "plain@")
        site.hitl("migrate")
        assert stops(site.start(workers=0)) == []
        site.kill()

        server.stop()
        Path(server.folder, "data", "recovery.signal").touch()
        server.settings += ["--restore_command=false", "--hot_standby=off"]
        server.start()

        assert "recovered to an earlier time" in stops(site.start(workers=0))[0]
