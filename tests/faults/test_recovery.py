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
from tests.support.processes import signal_all, worker_of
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
    signal_all(worker_of(pid), signal.SIGSTOP)
    try:
        with promptly():
            doubt = office.site.wait_for_review(case.run)
        office.site.decide(doubt, "answer", answer={"happened": True, "result": "seen"})
        ended = office.wait_for_end(case)
    finally:
        case.signal("released")
        signal_all(worker_of(pid), signal.SIGCONT)

    late = "SELECT id FROM approvals_auditevent WHERE kind = 'action.reported_late'"
    wait_for(lambda: office.query(late), "the thawed worker's report")
    assert office.wait_for_end(case) == ended
    assert (ended["state"]["result"], len(case.lines("effect"))) == ("seen", 1)


def test_a_thawed_worker_writes_no_checkpoint_over_its_successors(office):
    case = office.start(Case(office.site, "waiting"))
    frozen = wait_for(lambda: case.lines("waiting"), "the node")[0]["pid"]
    signal_all(worker_of(frozen), signal.SIGSTOP)
    try:
        successor = wait_for(lambda: case.lines("waiting")[1:], "a takeover")[0]["pid"]
        stored = office.stored_of(case)
        case.signal(f"released-{frozen}")
    finally:
        signal_all(worker_of(frozen), signal.SIGCONT)
    wait_for(lambda: f"Run {case.run}: stopping" in office.site.log.read_text(), "its refusal")

    assert office.stored_of(case) == stored
    case.signal("released")
    assert office.wait_for_end(case)["state"]["answered_by"] == successor


def test_a_worker_that_froze_inside_a_transaction_blocks_no_decision(office, promptly):
    case = office.start(Case(office.site, "questions"))
    office.site.wait_for_run(case.run, "waiting")

    url = office.site.env["DATABASE_URL"]
    with closing(psycopg.connect(url, application_name="hitl-holder-frozen")) as frozen:
        frozen.execute("SELECT 1 FROM approvals_run WHERE id = %s FOR UPDATE", [case.run])
        with promptly():
            office.see_through([case])
    assert violations([case]) == []


def test_a_runner_that_was_stopped_on_its_own_goes_on(office, promptly):
    case, pid = inside_its_tool(office)
    os.kill(pid, signal.SIGSTOP)
    case.signal("released")

    with promptly():
        assert office.wait_for_end(case)["state"]["result"] == "done"


def test_a_run_whose_worker_is_alive_is_never_sent_again(office):
    case, _ = inside_its_tool(office)

    def messages():
        return office.site.redis.client.info("commandstats")["cmdstat_lpush"]["calls"]

    before = messages()
    time.sleep(2 * FROZEN_AFTER.seconds)
    case.signal("released")

    assert (office.wait_for_end(case)["status"], messages()) == ("completed", before)


def test_a_tool_that_is_slow_and_holds_the_gil_keeps_its_run(office):
    case, _ = inside_its_tool(office, gil_seconds=3 * FROZEN_AFTER.seconds)
    case.signal("released")

    assert office.site.wait_for_run(case.run, "completed", "waiting")["status"] == "completed"
    assert len(case.lines("effect")) == 1


@pytest.mark.parametrize(
    ("fault", "mend"), [("stop", "start"), ("become_replica", "become_primary")]
)
def test_runs_go_on_without_redis_and_workers_come_back_to_it(office, promptly, fault, mend):
    redis, case = office.site.redis, Case(office.site, "state_edits")
    getattr(redis, fault)()

    with promptly():
        office.see_through([case])
    time.sleep(30 if IN_FULL else 5)  # long enough for a worker to back off
    getattr(redis, mend)()

    def listeners():
        return sum(client["cmd"] == "brpop" for client in redis.client.client_list())

    with promptly():
        wait_for(lambda: listeners() == 2, "both workers to listen again")
    assert violations([case]) == []


def test_work_goes_on_after_postgres_restarts(office, own_postgres, promptly):
    case, _ = inside_its_tool(office)
    own_postgres.stop()
    time.sleep(2 * FROZEN_AFTER.seconds)  # and nobody is given up for dead meanwhile
    own_postgres.start()
    case.signal("released")

    with promptly():
        site = office.site
        wait_for(lambda: site.get(f"/runs/{case.run}").is_success, "the web")
        assert site.wait_for_run(case.run, "completed", "waiting")["status"] == "completed"
    assert len(case.lines("effect")) == 1
