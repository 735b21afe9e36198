"""Real processes, really killed."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.site import Site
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


def test_a_waiting_run_and_the_store_outlast_killing_everything(project, site, ledger):
    site.start()
    assert visits(site) == 1
    run = site.start_run("payer", ledger.input(240))
    site.wait_for_run(run, "waiting")

    site.kill()
    if site.redis:
        site.redis.client.flushall()
    site.start()

    assert site.decide(site.wait_for_review(run)).status_code == 201
    site.wait_for_run(run, "completed")
    assert ledger.lines() == [{"amount": 240}]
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
