import os
import signal
import time

import pytest

from tests.faults.cases import Case
from tests.faults.office import Office
from tests.faults.sites import FROZEN_AFTER, new_site
from tests.support.processes import signal_all
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long


@pytest.mark.parametrize("send", [os.kill, signal_all], ids=["main process", "every process"])
def test_on_sigterm_runs_in_hand_finish_and_the_rest_wait(mode, tmp_path, send):
    with new_site(tmp_path, mode) as site:
        office = Office(site.start(concurrency=4))
        leaving = site.processes[-1]
        in_hand = [office.start(Case(site, "slow")) for _ in range(4)]
        wait_for(lambda: all(case.lines("effect") for case in in_hand), "every slot to be busy")
        behind = office.start(Case(site, "slow"))
        behind.signal("released")

        send(leaving.pid, signal.SIGTERM)
        if mode:  # a rival must not take a worker that is draining for a frozen one
            site.start_worker()
            office.wait_for_end(behind)
            time.sleep(FROZEN_AFTER.seconds + 2)
        else:
            wait_for(lambda: "Finishing the runs" in site.log.read_text(), "the signal to arrive")
        for case in in_hand:
            case.signal("released")
        assert leaving.wait(timeout=60) == 0

        if not mode:
            assert behind.lines("effect") == []
            site.start()
        for case in [*in_hand, behind]:
            assert site.wait_for_run(case.run, "completed", "waiting")["status"] == "completed"
            assert len(case.lines("effect")) == 1
        assert office.query("SELECT id FROM approvals_run WHERE lease > 1") == []
        assert "Traceback" not in site.log.read_text()
