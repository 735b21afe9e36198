"""Backing up and restoring, with the tools and steps that docs/deployment.md gives."""

import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.site import PASSWORD
from tests.system.conftest import PROJECT


def back_up(site, postgres, backup):
    if postgres:
        dump = [postgres.program.with_name("pg_dump"), "--format=custom", f"--file={backup}"]
        subprocess.run([*dump, site.env["DATABASE_URL"]], check=True)
    else:
        site.server.terminate()
        assert site.server.wait() == 0
        shutil.copytree(site.env["HITL_DATA_DIR"], backup)
        site.start()


def restore(site, postgres, backup):
    if postgres:
        site.env["DATABASE_URL"] = url = postgres.new_database()
        load = [postgres.program.with_name("pg_restore"), "--no-owner", "--single-transaction"]
        subprocess.run([*load, f"--dbname={url}", backup], check=True)
    else:
        site.env["HITL_DATA_DIR"] = str(backup)


def stop_all_agents_before_any_worker_starts(site):
    site.hitl("migrate")
    gunicorn = Path(sys.executable).with_name("gunicorn")
    address = ["--no-control-socket", "--bind", f"127.0.0.1:{site.port}"]
    site.server = site.spawn(gunicorn, *address, "hitl_site.wsgi")
    site.wait_until_up()
    with httpx.Client(base_url=site.url, trust_env=False, follow_redirects=True) as browser:

        def submit(path, **form):
            return browser.post(
                path, data=form | {"csrfmiddlewaretoken": browser.cookies["hitl_csrf"]}
            )

        submit(browser.get("/").url, username="admin", password=PASSWORD)
        assert "The kill switch is on" in submit("/kill-switch/").text
    site.kill()


@pytest.mark.long
def test_paused_runs_go_on_from_a_backup_and_what_ran_since_can_run_again(site, mode, ledger):
    site.env["HITL_AGENTS"] = str(PROJECT)
    site.start()
    inputs = [ledger.input(100), ledger.input(200, keyed=True), ledger.input(300)]
    runs = [site.start_run("payer", input) for input in inputs]
    untouched, keyed, keyless = map(site.wait_for_review, runs)
    back_up(site, mode, backup := site.folder / "backup")
    for review in (keyed, keyless):
        site.decide(review)
        site.wait_for_run(review["run"], "completed")
    site.kill()

    restore(site, mode, backup)
    stop_all_agents_before_any_worker_starts(site)
    site.start()

    assert [site.open_reviews(run) for run in runs] == [[untouched], [keyed], [keyless]]
    site.decide(untouched)
    site.decide(keyed)
    site.decide(keyless, "answer", answer="It was paid before the restore.")
    for run in runs[:2]:
        site.wait_for_run(run, "waiting")
    assert len(ledger.lines()) == 2
    site.shell(RELEASE)
    results = [site.wait_for_run(run, "completed")["state"]["result"] for run in runs]
    assert results == ["paid 100", "paid 200", "It was paid before the restore."]
    lines = sorted(ledger.lines(), key=lambda line: line["amount"])
    assert [line["amount"] for line in lines] == [100, 200, 200, 300]
    assert lines[1]["key"] == lines[2]["key"]
    site.hitl("audit", "verify")


RELEASE = """
from approvals.models import KillSwitch, User
from approvals.services.kill_switch import release
release(KillSwitch.objects.engaged().get(), User.objects.get(username="admin"))
"""
