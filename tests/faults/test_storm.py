import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.scenarios import SCENARIOS
from tests.faults.sites import IN_FULL, SEED, new_site
from tests.faults.storm import Storm
from tests.support.servers import Postgres

RUNS, CALM_SECONDS, ROUNDS = (1_000, 1.5, 1_000) if IN_FULL else (24, 0.1, 1)
RUNS = int(os.environ.get("STORM_RUNS", RUNS))


def test_runs_come_through_a_storm_of_faults(tmp_path, report):
    dice = random.Random(SEED)
    with closing(Postgres()) as postgres, new_site(tmp_path, postgres) as site:
        office = Office(site.start(workers=0), hasty=True)
        cases = [Case(site, dice.choice(list(SCENARIOS))) for _ in range(RUNS)]
        storm = Storm(site, postgres, office, cases, dice)
        office.see_through(cases[:1])  # until a worker is up, there is nothing to strike
        with ThreadPoolExecutor(1) as pool:
            raging = pool.submit(storm.rage, CALM_SECONDS, ROUNDS)
            try:
                office.see_through(cases[1:], at_once=30)
            finally:
                storm.over.set()
            raging.result()

        assert violations(cases) == []
        assert office.query("SELECT id FROM approvals_action WHERE ended_at IS NULL") == []
        site.hitl("audit", "verify")
        ((takeovers,),) = office.query(
            "SELECT count(*) FROM approvals_auditevent WHERE kind = 'run.recovered'"
        )

    report(
        f"{RUNS} runs, {sum(len(case.accepted) for case in cases)} decisions, "
        f"{sum(len(case.effects()) for case in cases)} effects, {takeovers} takeovers, "
        f"{sum(case.doubts for case in cases)} unknown outcomes, "
        f"under {dict(storm.struck)}"
    )
