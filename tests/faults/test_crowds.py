"""A hundred healthy runs share their processes with one that misbehaves."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.core.runs.leases import MAX_CRASHES
from hitl_site.worker.runners import MOST_FOR_RECOVERY
from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.sites import IN_FULL, new_site
from tests.support.processes import runners_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long
CROWD = 100 if IN_FULL else 12


@pytest.fixture
def office(mode, tmp_path, request):
    with new_site(tmp_path, mode, **getattr(request, "param", {})) as site:
        yield Office(site.start())


def in_hand(office, agent, count=CROWD, **input):
    with ThreadPoolExecutor(4) as clients:
        crowd = list(
            clients.map(office.start, [Case(office.site, agent, **input) for _ in range(count)])
        )
    wait_for(lambda: all(case.lines("effect", "waiting") for case in crowd), "all to be at work")
    return crowd


def see_out(office, crowd):
    for case in crowd:
        case.signal("released")
    assert {office.wait_for_end(case)["status"] for case in crowd} == {"completed"}


def status_of(office, case):
    return office.request(f"/runs/{case.run}")["status"]


@pytest.mark.parametrize("office", [{"HITL_TIME_LIMIT": 30 if IN_FULL else 12}], indirect=True)
def test_a_hung_graph_fails_and_its_process_goes_once_the_others_have_left(office):
    hung = office.start(Case(office.site, "runaway", how="blocks"))
    pid = wait_for(lambda: hung.lines("tried"), "it to hang")[0]["pid"]
    time.sleep(int(office.site.env["HITL_TIME_LIMIT"]) * 0.6)
    crowd = in_hand(office, "slow")

    assert "without pausing or ending" in office.wait_for_end(hung)["error"]
    assert pid in runners_of(office.site.processes[-1])
    see_out(office, crowd)

    assert {len(case.lines("effect")) for case in crowd} == {1}
    wait_for(lambda: pid not in runners_of(office.site.processes[-1]), "its process to go")


def test_a_graph_that_keeps_the_gil_ends_up_alone(office, report):
    crowd, began = in_hand(office, "slow", keyed=True), time.monotonic()
    hog = office.start(Case(office.site, "runaway", how="keeps the GIL"))
    wait_for(lambda: hog.lines("tried"), "it to take the GIL")

    newcomer = Case(office.site, "unkeyed")
    office.see_through([newcomer])
    see_out(office, crowd)

    report(f"{time.monotonic() - began:.0f} s until all {CROWD} had ended")
    assert violations([newcomer]) == []
    assert {len(case.effects()) for case in crowd} == {1}
    assert status_of(office, hog) == "running"


def test_a_graph_that_blocks_the_event_loop_keeps_it_to_itself(office):
    crowd = in_hand(office, "waiting_async")
    blocker = office.start(Case(office.site, "runaway_async", how="blocks"))
    wait_for(lambda: blocker.lines("tried"), "it to block")

    newcomer = Case(office.site, "unkeyed_async")
    office.see_through([newcomer])
    see_out(office, crowd)

    assert violations([newcomer]) == []
    assert (status_of(office, blocker), len(blocker.lines("tried"))) == ("running", 1)


def test_a_graph_that_kills_its_process_is_the_only_one_to_fail(office, report):
    crowd = in_hand(office, "slow", keyed=True)

    killer = office.start(Case(office.site, "runaway", how="kills"))

    def has_had_all_its_company():
        """Or the others, which never end by themselves, fill every process that it could have."""
        is_full = len(runners_of(office.site.processes[-1])) >= MOST_FOR_RECOVERY
        return killer.lines("tried")[2:] or (killer.lines("tried")[1:] and is_full)

    wait_for(has_had_all_its_company, "it to kill all the company that it may have")
    see_out(office, crowd)
    assert f"died {MAX_CRASHES} times" in office.wait_for_end(killer)["error"]
    assert len(killer.lines("tried")) == MAX_CRASHES
    assert {len(case.effects()) for case in crowd} == {1}
    report(f"{sum(len(case.lines('effect')) - 1 for case in crowd)} calls retried by key")


def test_a_kill_with_a_crowd_in_hand_repeats_no_effect(office, report):
    site, half = office.site, CROWD // 2
    keyed, unkeyed = in_hand(office, "slow", half, keyed=True), in_hand(office, "slow", half)

    os.killpg(site.processes[-1].pid, signal.SIGKILL)
    began = time.monotonic()
    site.start_worker() if site.redis else site.start()

    wait_for(lambda: all(case.lines("effect")[1:] for case in keyed), "all to be retried")
    doubts = [site.wait_for_review(case.run) for case in unkeyed]
    report(f"{time.monotonic() - began:.1f} s until all were taken up")
    assert {doubt["kind"] for doubt in doubts} == {"unknown_outcome"}
    for doubt in doubts:
        site.decide(doubt, "answer", answer={"happened": True})
    see_out(office, [*keyed, *unkeyed])
    assert {len(case.effects()) for case in [*keyed, *unkeyed]} == {1}


def test_decided_runs_have_slots_that_new_ones_cannot_fill(mode, tmp_path):
    with new_site(tmp_path, mode) as site:
        office = Office(site.start(concurrency=10))
        decided = office.start(Case(site, "unkeyed"))
        site.wait_for_run(decided.run, "waiting")
        crowd = in_hand(office, "waiting", 9)
        behind = [office.start(Case(site, "waiting")) for _ in range(3)]

        office.see_through([decided])

        assert violations([decided]) == []
        assert [status_of(office, case) for case in behind] == ["queued"] * 3
        with site.log_in() as browser:
            wait_for(lambda: "3 runs are waiting" in browser.get("/").text, "the banner")
        see_out(office, [*crowd, *behind])
