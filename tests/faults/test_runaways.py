"""A graph that misbehaves fails, and takes nothing else with it."""

import json

import pytest

from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.sites import new_site
from tests.support.site import Site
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
        assert (
            wait_for(lambda: site.open_reviews(in_a_tool.run), "a doubt")[0]["kind"]
            == "unknown_outcome"
        )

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


def test_a_graph_that_never_lets_go_of_the_gil_fails(mode, tmp_path):
    with new_site(tmp_path, mode, HITL_TIME_LIMIT=3) as site:
        office = Office(site.start())
        case = office.start(Case(site, "runaway", how="keeps the GIL"))

        assert TIMED_OUT in office.wait_for_end(case)["error"]
        wait_for(lambda: "in misbehave" in site.log.read_text(), "its stack in the log")
        assert len(case.lines("tried")) == 1


def test_a_graph_that_goes_in_circles_fails_alone(mode, tmp_path):
    with new_site(tmp_path, mode) as site:
        office = Office(site.start())
        circle, other = office.start(Case(site, "circle")), Case(site, "unkeyed")

        office.see_through([other])

        assert violations([other]) == []
        assert "Recursion limit of 50" in office.wait_for_end(circle)["error"]


def test_an_import_that_kills_its_process_stops_only_that_agent(tmp_path):
    graph = "from langgraph.graph import StateGraph\n"
    graph += "graph = StateGraph(dict).add_node('n', lambda s: s).set_entry_point('n')\n"
    (tmp_path / "good.py").write_text(graph)
    (tmp_path / "bad.py").write_text("import os; os._exit(1)")
    graphs = {"bad": "./bad.py:graph", "good": "./good.py:graph"}
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": graphs}))

    with Site(tmp_path).start() as site:
        site.wait_for_run(site.start_run("good", {}), "completed")
        failed = site.wait_for_run(site.start_run("bad", {}), "failed")

    assert "Importing it kills the process" in failed["error"]
