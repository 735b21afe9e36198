"""Nobody is asked whether a tool had its effect while it may still have it."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.faults.cases import Case
from tests.faults.office import Office
from tests.faults.sites import new_site
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long


def waiting(office, agent):
    case = office.start(Case(office.site, agent))
    return case, wait_for(lambda: case.lines("waiting"), "it to be at work")[0]


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z " not in stat.read_text()


def test_a_tool_on_a_blocked_loop_is_waited_for_and_new_runs_go_elsewhere(tmp_path):
    with new_site(tmp_path, None, HITL_TIME_LIMIT=24) as site:
        office = Office(site.start())
        (in_a_tool, _), (idle, _) = waiting(office, "late"), waiting(office, "waiting_async")
        blocker, blocked = waiting(office, "blocking")
        moved = wait_for(lambda: idle.lines("waiting")[1:], "the idle one to leave")[0]
        _, newcomer = waiting(office, "waiting_async")

        assert blocked["pid"] not in (moved["pid"], newcomer["pid"])
        assert site.open_reviews(in_a_tool.run) == []
        for case in (in_a_tool, blocker):
            case.signal("released")
        assert office.wait_for_end(in_a_tool)["status"] == "completed"
        assert len(in_a_tool.lines("effect")) == 1


def test_a_tool_past_its_time_limit_is_waited_for_while_its_process_lives(tmp_path):
    with new_site(tmp_path, None, HITL_TIME_LIMIT=10) as site:
        office = Office(site.start())
        late, _ = waiting(office, "late")
        time.sleep(8)
        waiting(office, "waiting")  # a neighbour, which keeps the process alive

        assert office.wait_for_end(late)["status"] == "failed"
        assert site.open_reviews(late.run) == []
        late.signal("released")
        wait_for(lambda: office.query("SELECT 1 FROM approvals_action WHERE ended_at > 0"), "it")
        assert office.query("SELECT status FROM approvals_action") == [("succeeded",)]
        assert office.query("SELECT kind FROM approvals_review") == []


@pytest.mark.parametrize("victim", ["runner", "main process", "its group"])
def test_a_tools_program_dies_with_its_process(tmp_path, victim):
    with new_site(tmp_path, None) as site:
        _, found = waiting(Office(site.start()), "program")

        kill = os.killpg if victim == "its group" else os.kill
        kill(found["pid"] if victim == "runner" else site.server.pid, signal.SIGKILL)

        wait_for(lambda: not is_alive(found["program"]), "the program to end")


def test_ctrl_c_lets_a_tools_program_finish(mode, tmp_path):
    with new_site(tmp_path, mode) as site:
        office = Office(site.start())
        case, _ = waiting(office, "program")

        os.killpg(site.processes[-1].pid, signal.SIGINT)
        case.signal("released")

        assert site.processes[-1].wait(timeout=60) == 0
        assert office.query("SELECT status FROM approvals_run") == [("completed",)]


def test_a_graph_can_end_a_child_that_it_has_forked(tmp_path):
    with new_site(tmp_path, None) as site:
        office = Office(site.start())

        ended = office.wait_for_end(office.start(Case(site, "parent")))

        assert ended["state"] == {"status": -signal.SIGTERM}
