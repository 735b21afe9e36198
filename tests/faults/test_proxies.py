import signal
import time
from contextlib import closing

import pytest

from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.proxies import ImpatientProxy, PgBouncer
from tests.faults.scenarios import SCENARIOS
from tests.faults.sites import IN_FULL, new_site
from tests.support.processes import signal_all, worker_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long


def start_behind(proxy, site, postgres, **options):
    url = site.env["DATABASE_URL"]
    site.env["DATABASE_URL"] = url.replace(f":{postgres.port}/", f":{proxy.port}/")
    site.is_untouched = False  # so that it is not given a copy of another database
    return Office(site.start(**options), hasty=True)


def test_everything_works_through_pgbouncer_in_transaction_mode(postgres, tmp_path):
    with closing(PgBouncer(postgres)) as pooler, new_site(tmp_path, postgres) as site:
        office = start_behind(pooler, site, postgres, workers=2)
        cases = [Case(site, agent) for agent in [*SCENARIOS] * (10 if IN_FULL else 1)]

        office.see_through(cases)

        assert violations(cases) == []
        assert len(site.hitl("audit", "export").stdout.splitlines()) > 10 * len(cases)
        for command in ("audit verify", "migrate", "rekey", "prune --older-than=1"):
            site.hitl(*command.split())
        assert site.log.read_text().count("WARNING") == site.log.read_text().count("ERROR") == 0
        assert office.query("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []

        case = office.start(Case(site, "slow", keyed=True))
        pid = wait_for(lambda: case.lines("effect"), "the tool")[0]["pid"]
        signal_all(worker_of(pid), signal.SIGSTOP)
        case.signal("released")
        assert (office.wait_for_end(case)["status"], len(case.effects())) == ("completed", 1)


@pytest.mark.parametrize("is_silent", [False, True], ids=["closing", "silent"])
def test_a_step_that_outlasts_a_proxys_patience_runs_once(postgres, tmp_path, is_silent):
    proxy = ImpatientProxy(postgres, 8 if IN_FULL or is_silent else 2, is_silent=is_silent)
    with closing(proxy), new_site(tmp_path, postgres) as site:
        site.hitl("migrate")
        office = start_behind(proxy, site, postgres, workers=2)
        cases = [office.start(Case(site, agent)) for agent in ("slow", "waiting", "waiting_async")]
        wait_for(lambda: all(case.lines("effect", "waiting") for case in cases), "the steps")

        time.sleep(20 if IN_FULL else proxy.seconds + 2)
        for case in cases:
            case.signal("released")

        assert [office.wait_for_end(case)["status"] for case in cases] == ["completed"] * 3
        assert [len(case.lines("effect", "waiting")) for case in cases] == [1, 1, 1]
        assert proxy.dropped
