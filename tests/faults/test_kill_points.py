"""One run for each point of each scenario, killed at that point."""

import random
from collections import Counter

from tests.faults.cases import Case, violations
from tests.faults.office import Office
from tests.faults.scenarios import SCENARIOS
from tests.faults.sites import IN_FULL, SEED, new_site, start_with_restarts


def test_a_kill_at_any_point_costs_only_time(mode, tmp_path, report):
    dice = random.Random(SEED)
    agents = list(SCENARIOS)
    if not IN_FULL:
        agents = sorted({"unkeyed", *dice.sample(agents, 3 if mode else 1)})
    with new_site(tmp_path, mode) as site:
        office = Office(start_with_restarts(site, concurrency=3))
        unharmed = [Case(site, agent, die_at=0) for agent in agents]
        office.see_through(unharmed)
        assert violations(unharmed) == []

        marks = {(c.agent, n): m for c in unharmed for n, m in enumerate(c.points_passed(), 1)}
        chosen = dice.sample(list(marks), len(marks))
        if not IN_FULL:
            hardest = [point for point, mark in marks.items() if mark == "!"]
            chosen = sorted({*hardest, *chosen[: 8 if mode else 1]})
        cases = [Case(site, agent, die_at=point) for agent, point in chosen]
        office.see_through(cases, at_once=20)  # each kill also hits the other runs of its process

    assert violations(cases) == []
    kills = Counter(line["label"] for case in cases for line in case.lines("killed"))
    # A run may take a shorter path than its twin did, and never reach one of the last points.
    assert kills.total() >= 0.75 * len(cases)
    doubts = sum(case.doubts for case in cases)
    report(f"{len(cases)} runs, {kills.total()} kills {dict(kills)}, {doubts} unknown outcomes")
