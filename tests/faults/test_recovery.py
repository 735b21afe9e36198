"""One fault at a time, to see how soon work goes on."""

import os
import signal
import time
from contextlib import closing, contextmanager

import psycopg
import pytest

from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.sites import FROZEN_AFTER, IN_FULL, new_site
from tests.support.servers import Postgres
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

PROMISED_SECONDS = 15
SLOTS = 4


@pytest.fixture(scope="module")
def own_postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="module")
def office(own_postgres, tmp_path_factory):
    with new_site(tmp_path_factory.mktemp("site"), own_postgres) as site:
        office = Office(site.start(workers=2, concurrency=SLOTS // 2))
        wait_for(lambda: len(office.query("SELECT id FROM approvals_heartbeat")) == 2, "workers")
        yield office


@pytest.fixture
def promptly(report):
    @contextmanager
    def stopwatch():
        started = time.monotonic()
        yield
        seconds = time.monotonic() - started
        report(f"{seconds:.1f} s")
        assert seconds < PROMISED_SECONDS or not IN_FULL  # only `make faults` has the machine alone

    return stopwatch


def inside_its_tool(office, **input):
    case = office.start(Case(office.site, "slow", **input))
    return case, wait_for(lambda: case.lines("effect"), "the tool")[0]["pid"]


def test_a_killed_process_is_taken_over(office, promptly):
    case, pid = inside_its_tool(office, keyed=True)
    os.kill(pid, signal.SIGKILL)
    case.signal("released")

    with promptly():
        assert office.wait_for_end(case)["status"] == "completed"
    assert (len(case.lines("effect")), len(case.effects())) == (2, 1)


def test_a_frozen_worker_is_taken_over_and_changes_nothing_once_thawed(office, promptly):
    case, pid = inside_its_tool(office)
    os.killpg(os.getpgid(pid), signal.SIGSTOP)
    try:
        with promptly():
            doubt = office.site.wait_for_review(case.run)
        office.site.decide(doubt, "answer", answer={"happened": True, "result": "seen"})
        ended = office.wait_for_end(case)
    finally:
        case.signal("released")
        os.killpg(os.getpgid(pid), signal.SIGCONT)

    late = "SELECT id FROM approvals_auditevent WHERE kind = 'action.reported_late'"
    wait_for(lambda: office.query(late), "the thawed worker's report")
    assert office.wait_for_end(case) == ended
    assert (ended["state"]["result"], len(case.lines("effect"))) == ("seen", 1)


def test_a_worker_that_froze_inside_a_transaction_blocks_no_decision(office, promptly):
    case = office.start(Case(office.site, "questions"))
    office.site.wait_for_run(case.run, "waiting")

    url = office.site.env["DATABASE_URL"]
    with closing(psycopg.connect(url, application_name="hitl-worker-frozen")) as frozen:
        frozen.execute("SELECT 1 FROM approvals_run WHERE id = %s FOR UPDATE", [case.run])
        with promptly():
            office.see_through([case])
    assert violations([case]) == []


def test_a_pool_process_that_was_stopped_on_its_own_goes_on(office, promptly):
    case, pid = inside_its_tool(office)
    os.kill(pid, signal.SIGSTOP)
    case.signal("released")

    with promptly():
        assert office.wait_for_end(case)["state"]["result"] == "done"


def test_a_tool_that_is_slow_and_holds_the_gil_keeps_its_run(office):
    case, _ = inside_its_tool(office, gil_seconds=3 * FROZEN_AFTER.seconds)
    case.signal("released")

    assert office.site.wait_for_run(case.run, "completed", "waiting")["status"] == "completed"
    assert len(case.lines("effect")) == 1


def test_decisions_are_accepted_while_redis_is_down(office, promptly):
    site, case = office.site, office.start(Case(office.site, "state_edits"))
    site.wait_for_run(case.run, "waiting")
    site.redis.stop()
    office.decide(case, site.wait_for_review(case.run))
    time.sleep(30)  # long enough for a worker to back off
    site.redis.start()

    with promptly():
        office.see_through([case])
    assert violations([case]) == []


def test_workers_that_were_full_while_redis_was_down_take_runs_again(office, promptly):
    site = office.site
    in_hand = [office.start(Case(site, "slow")) for _ in range(SLOTS)]
    wait_for(lambda: all(case.lines("effect") for case in in_hand), "every slot to be busy")
    fetched = [office.start(Case(site, "slow")) for _ in range(SLOTS)]
    time.sleep(2)  # for the workers to fetch ahead
    site.redis.stop()
    for case in [*fetched, *in_hand]:
        case.signal("released")
    for case in in_hand:
        office.wait_for_end(case)
    time.sleep(2)
    site.redis.start()

    later = Case(site, "questions")
    with promptly():
        office.see_through([later])
    assert violations([later]) == []


def test_work_goes_on_after_postgres_restarts(office, own_postgres, promptly):
    case, _ = inside_its_tool(office)
    own_postgres.stop()
    time.sleep(5)
    own_postgres.start()
    case.signal("released")

    with promptly():
        site = office.site
        wait_for(lambda: site.get(f"/runs/{case.run}").is_success, "the web")
        site.wait_for_run(case.run, "completed", "waiting")
    assert len(case.lines("effect")) == 1
