"""A graph that misbehaves fails, and takes nothing else with it."""

import pytest

from agents.runtime.quarantine import SUSPECT_AFTER_CRASHES
from approvals.core.runs.leases import MAX_CRASHES
from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.sites import new_site, start_with_restarts
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

TIMED_OUT = "worked for over 3 seconds without pausing or ending"


def test_graphs_that_hang_fail_and_free_their_slots(mode, tmp_path):
    with new_site(tmp_path, mode, HITL_TIME_LIMIT=3) as site:
        office = Office(site.start(concurrency=4))
        ways = ["blocks", "blocks", "blocks in branches", "spins"]  # one for each slot
        hung = [office.start(Case(site, "runaway", how=how)) for how in ways]
        for case in hung:
            assert TIMED_OUT in office.wait_for_end(case)["error"]
            assert len(case.lines("tried")) == 1

        in_a_tool = office.start(Case(site, "slow"))
        assert TIMED_OUT in office.wait_for_end(in_a_tool)["error"]
        assert [r["kind"] for r in site.open_reviews(in_a_tool.run)] == ["unknown_outcome"]

        hung[0].signal("mended")
        site.shell(
            "from approvals.models import Run, User; from approvals.core.runs import control\n"
            f"run = Run.objects.get(pk={hung[0].run!r})\n"
            "control.retry_run(run.pk, User.objects.get(username='admin'))"
        )
        assert office.wait_for_end(hung[0])["status"] == "completed"

        holder = site.processes[-1]  # the worker, or the embedded server
        holder.terminate()
        assert holder.wait(timeout=60) == 0


def test_a_graph_that_never_lets_go_of_the_gil_fails(postgres, tmp_path):
    with new_site(tmp_path, postgres, HITL_TIME_LIMIT=1) as site:
        office = Office(site.start())
        case = office.start(Case(site, "runaway", how="keeps the GIL"))

        assert f"died {MAX_CRASHES} times" in office.wait_for_end(case)["error"]
        assert "in misbehave" in site.log.read_text()


def test_graphs_that_kill_their_worker_or_go_in_circles_fail_alone(mode, tmp_path):
    with new_site(tmp_path, mode) as site:
        office = Office(start_with_restarts(site))
        bystander = office.start(Case(site, "slow", keyed=True))
        wait_for(lambda: bystander.lines("effect"), "the bystander's tool")
        killer = office.start(Case(site, "runaway", how="kills"))

        # The bystander's tool outlasts every crash that it is made to share.
        wait_for(lambda: len(killer.lines("tried")) >= SUSPECT_AFTER_CRASHES, "two crashes")
        if not mode:
            wait_for(lambda: is_tried_alone(office, bystander, killer), "the quarantine")
        bystander.signal("released")

        assert f"died {MAX_CRASHES} times" in office.wait_for_end(killer)["error"]
        assert len(killer.lines("tried")) == MAX_CRASHES
        assert office.wait_for_end(bystander)["status"] == "completed"
        assert len(bystander.effects()) == 1

        circle, other = office.start(Case(site, "circle")), Case(site, "unkeyed")
        office.see_through([other])
        assert violations([other]) == []
        assert "Recursion limit of 50" in office.wait_for_end(circle)["error"]


def is_tried_alone(office, bystander, killer):
    """True once the bystander is a suspect too, or has outlived the killer."""
    rows = office.query("SELECT agent, status, crashes FROM approvals_run")
    runs = {agent: (status, crashes) for agent, status, crashes in rows}
    assert runs[bystander.agent][0] != "failed"
    return runs[bystander.agent][1] >= SUSPECT_AFTER_CRASHES or runs[killer.agent][0] == "failed"
