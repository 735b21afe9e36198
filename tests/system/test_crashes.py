"""Real processes, really killed."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.site import Site
from tests.support.waiting import wait_for
from tests.system.conftest import PROJECT, Ledger

PROGRAMS = Path(sys.executable).parent
COUNTER = """
from langgraph.graph import START, StateGraph
from agents.models import PLACE

def count(state, runtime):
    seen = runtime.store.get(PLACE, "visits")
    visits = seen.value["count"] + 1 if seen else 1
    runtime.store.put(PLACE, "visits", {"count": visits})
    return {"visits": visits}

graph = StateGraph(dict).add_node(count).add_edge(START, "count")
"""


@pytest.fixture
def project(tmp_path):
    """In the working folder, with an `agents` package of its own."""
    (tmp_path / "agents").mkdir()
    shutil.copy(PROJECT.with_name("payer.py"), tmp_path / "agents")
    files = {
        "agents/__init__.py": "",
        "agents/models.py": "PLACE = ('shop',)",
        "agents/counter.py": COUNTER,
        "langgraph.json": '{"graphs": {"payer": "agents/payer.py:graph", '
        '"counter": "agents.counter:graph"}}',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)


def visits(site):
    return site.wait_for_run(site.start_run("counter", {}), "completed")["state"]["visits"]


def approved_and_stuck_after_paying(site, ledger, **input):
    ledger.hold.touch()
    run = site.start_run("payer", ledger.input(240, **input))
    site.decide(site.wait_for_review(run))
    wait_for(ledger.lines, "the payment")
    return run


def test_killing_everything_loses_nothing_and_repeats_no_effect(project, site, tmp_path):
    waiting, keyed, unkeyed, unsent = (Ledger(tmp_path / f"ledger{n}") for n in range(4))
    site.start()
    assert visits(site) == 1
    waiting_run = site.start_run("payer", waiting.input(240))
    site.wait_for_run(waiting_run, "waiting")
    keyed_run = approved_and_stuck_after_paying(site, keyed, keyed=True)
    unkeyed_run = approved_and_stuck_after_paying(site, unkeyed)
    unsent_run = site.start_run("payer", unsent.input(240))  # production has no worker free

    site.kill()
    if site.redis:
        site.redis.client.flushall()
    keyed.hold.unlink()
    unkeyed.hold.unlink()
    site.start()

    for run, ledger in ((waiting_run, waiting), (unsent_run, unsent)):
        assert site.decide(site.wait_for_review(run)).status_code == 201
        site.wait_for_run(run, "completed")
        assert ledger.lines() == [{"amount": 240}]

    site.wait_for_run(keyed_run, "completed")
    first, second = keyed.lines()
    assert first == second

    doubt = site.wait_for_review(unkeyed_run)
    assert doubt["kind"] == "unknown_outcome"
    site.decide(doubt, "answer", answer={"happened": True, "result": "on the statement"})
    assert site.wait_for_run(unkeyed_run, "completed")["state"]["result"] == "on the statement"
    assert unkeyed.lines() == [{"amount": 240}]

    assert visits(site) == 2


def test_plain_celery_and_gunicorn_serve_many_runs_and_outlast_redis(project, postgres, tmp_path):
    ledgers = {amount: Ledger(tmp_path / f"ledger{amount}") for amount in range(20, 32)}
    with Site(tmp_path, postgres) as site:
        site.hitl("migrate")
        site.spawn(PROGRAMS / "celery", "-A", "hitl_site", "worker", "--concurrency", 3)
        address = f"127.0.0.1:{site.port}"
        site.server = site.spawn(PROGRAMS / "gunicorn", "--bind", address, "hitl_site.wsgi")
        site.wait_until_up()

        runs = {n: site.start_run("payer", ledger.input(n)) for n, ledger in ledgers.items()}
        reviews = {amount: site.wait_for_review(run) for amount, run in runs.items()}
        site.redis.stop()
        for amount, review in reviews.items():
            assert review["args"]["amount"] == amount
            assert site.decide(review).status_code == 201
        site.redis.start()

        # Forked workers that shared a connection would get each other's rows.
        for amount, run in runs.items():
            assert site.wait_for_run(run, "completed")["state"]["result"] == f"paid {amount}"
            assert ledgers[amount].lines() == [{"amount": amount}]
        assert visits(site) == 1
