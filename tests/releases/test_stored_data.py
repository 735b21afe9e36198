"""What a release stored opens whole, and its paused runs finish."""

import json
import signal
import sys

import pytest

from tests.releases.dumps import CONTENTS, START_AGENTS, STORED, folder_for, load, new_site, wire
from tests.support.site import KEY
from tests.support.waiting import wait_for
from tests.system.backups import everything_on_disk, query

CARD = "4000-0000-0000-0002"
MIGRATIONS = "SELECT name FROM django_migrations"
KILLED_MIGRATION = """
import django, importlib, itertools, os
os.environ["DJANGO_SETTINGS_MODULE"] = "hitl_site.settings"
django.setup()
module, count = importlib.import_module("{module}"), itertools.count()
encrypt = module.encrypt
module.encrypt = lambda data: os.kill(os.getpid(), 9) if next(count) == {calls} else encrypt(data)
importlib.import_module("django.core.management").call_command("migrate")
"""
KINDS = {
    "approval",
    "question",
    "breakpoint",
    "output",
    "handover",
    "unknown_outcome",
    "spot_check",
}
# For each run, the decision that it waits for and the result that it must end with.
ENDINGS = {
    "approval": ({}, ["done: automatic", "done: first", "done: second"]),
    "one vote of two": ({"user": "finance2"}, ["done: large"]),
    "tool call": ({}, "done: account 1"),
    "middleware": ({}, "done: account 2"),
    "question": ({"verdict": "answer", "answer": "west"}, ["done: tagged", "west"]),
    "interrupt": (
        {"verdict": "answer", "answer": {"confirmed": False}},
        [{"confirmed": True}, {"confirmed": False}],
    ),
    "conversation": ({"verdict": "answer", "answer": "Yes"}, "Noted: Yes"),
    "breakpoint": ({"state": {"notes": ["edited"]}}, ["edited"]),
    "output": ({"args": {"text": "Hello"}}, "Hello"),
    "handover": ({"verdict": "answer", "answer": "Phoned them"}, "Phoned them"),
    "unknown outcome": ({"verdict": "answer", "answer": {"happened": True, "result": 70}}, [70]),
    "rerun": ({}, "aisle"),
    "keyed": ({}, "done: keyed"),
    "same call": ({"verdict": "same"}, "done: drifting"),
    "context": ({"verdict": "answer", "answer": "Yes"}, [2027, 10]),
}
PAGES = {
    "/": "Dear customer",
    "/history/": "pay",
    "/runs/": "survey",
    "/calibration/": "pay",
    "/learned-risk/": "60",
    "/incidents/1/": "Paid the wrong card",
    "/audit/": "incident",
    "/admin/policy/draft/": "25",
    "/admin/approvals/policyversion/": "2",
    "/admin/approvals/webhook/": "Ledger",
    "/admin/approvals/savedreason/": "Outside the return window",
    "/admin/approvals/killswitch/": "retired_tool",
}


def but_for_new_fields(now, then):
    return {name: now.get(name, "(missing)") for name in then}


def check_it_reads_as_it_did(site, known):
    for path, reply in known["replies"].items():
        assert but_for_new_fields(site.get(path).json(), reply) == reply
    history = map(json.loads, site.hitl("history", "export").stdout.splitlines())
    for now, then in zip(history, known["history"], strict=True):
        now["replay"] = but_for_new_fields(now["replay"], then["replay"])
        assert but_for_new_fields(now, then) == then


def check_the_pages_open(site, known):
    with site.log_in() as browser:
        stored = {f"{path}/": "" for path in known["replies"] if not path.startswith("/actions")}
        for path, words in (PAGES | stored).items():
            page = browser.get(path).raise_for_status()
            assert (page.url.path, words in page.text, CARD in page.text) == (path, True, False)


def finish_every_run(site, known):
    endings = {name: ending for name, ending in ENDINGS.items() if name in known["runs"]}
    for name, (decision, _) in endings.items():
        (review,) = site.open_reviews(known["runs"][name])
        site.decide(review, **decision).raise_for_status()
    for name, (_, result) in endings.items():
        state = site.wait_for_run(known["runs"][name], "completed")["state"]
        assert (state.get("result") or state["messages"][-1]["content"]) == result
    for review in site.get("/reviews", status="open").json()["items"]:
        site.decide(review).raise_for_status()
    assert (
        site.post(f"/actions/{known['action']}/claim", user="app").json()["args"]["price"] == 12.5
    )


def check_its_spend_still_counts(site):
    """It had paid $5 to this label, under a cap of $50."""
    for amount, status in ((20, "completed"), (20, "completed"), (6, "waiting")):
        run = site.start_run("payer", {"payments": {"automatic": amount}})
        assert site.wait_for_run(run, "completed", "waiting")["status"] == status


def interrupt_the_upgrade(site):
    """Without its key, and then by a kill among the columns and another among the checkpoints."""
    if site.postgres:
        key, before = site.env.pop("HITL_ENCRYPTION_KEY"), query(site, MIGRATIONS)
        assert "HITL_ENCRYPTION_KEY is required" in site.hitl("migrate", check=False).stderr
        assert query(site, MIGRATIONS) == before
        site.env["HITL_ENCRYPTION_KEY"] = key
    for module, calls in (("approvals.encryption", 20), ("agents.storage.encrypting", 30)):
        command = [sys.executable, "-c", KILLED_MIGRATION.format(module=module, calls=calls)]
        assert site.spawn(*command).wait() == -signal.SIGKILL


def upgrade_0_1(site, known):
    """It stored secrets in clear."""
    assert CARD in everything_on_disk(site)
    interrupt_the_upgrade(site)
    site.start()


def upgrade(site, known):
    site.env["HITL_ENCRYPTION_KEY"] = KEY
    site.hitl("migrate")
    now, then = json.loads(site.shell(CONTENTS)), known["contents"]
    assert now["values"] == then["values"]
    assert {name for name, n in then["rows"].items() if now["rows"].get(name, 0) < n} == set()
    site.start().shell(START_AGENTS)


@pytest.mark.parametrize("release", sorted(folder.name for folder in STORED.iterdir()))
def test_what_a_release_stored_opens_whole_and_its_runs_finish(release, mode, tmp_path):
    folder = folder_for(release, mode)
    known = json.loads((folder / "known.json").read_text())
    with new_site(tmp_path, mode) as site:
        load(site, mode, folder)
        site.tokens = known["tokens"]
        (upgrade_0_1 if release == "0.1" else upgrade)(site, known)
        assert CARD not in everything_on_disk(site)

        waiting = site.get("/reviews", status="open").json()["items"]
        assert {review["kind"] for review in waiting} >= KINDS
        check_it_reads_as_it_did(site, known)
        check_the_pages_open(site, known)
        finish_every_run(site, known)

        if release != "0.1":
            wait_for(lambda: "Wired" in wire(site), "the gateway's result")
        effects = [*map(json.loads, (tmp_path / "effects.jsonl").read_text().splitlines())]
        for label in () if release == "0.1" else ("keyed", "drifting", "wired"):
            effects.remove(next(each for each in effects if each["label"].startswith(label)))
        assert sorted(effects, key=lambda effect: effect["label"]) == [
            {"label": "account 1"},
            {"label": "account 2"},
            {"label": "large", "amount": 4_000, "card": CARD},
            {"label": "second", "amount": 240, "card": CARD},
        ]
        check_its_spend_still_counts(site)
        site.hitl("audit", "verify")


OLD_WORKER = """
import datetime, os, sqlite3, time
while True:
    with sqlite3.connect(f"{os.environ['HITL_DATA_DIR']}/hitl.sqlite3") as database:
        until = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=15)
        beat = "UPDATE approvals_heartbeat SET alive_until = ?"
        database.execute(beat, [f"{until:%Y-%m-%d %H:%M:%S.%f}"])
    open("beating", "w").close()
    time.sleep(0.5)
"""


def test_nothing_is_migrated_under_a_worker_of_the_old_release(tmp_path):
    with new_site(tmp_path, None) as site:
        load(site, None, folder_for("0.1", None))
        before = query(site, MIGRATIONS)
        site.spawn(sys.executable, "-c", OLD_WORKER)
        wait_for((tmp_path / "beating").exists, "its heartbeat")

        assert "An earlier version is still running" in site.hitl("migrate", check=False).stderr
        assert query(site, MIGRATIONS) == before
