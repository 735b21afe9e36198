"""Hundreds of runs that wait for a model, and a person's decision among them."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.benchmarks.cycles import aegra
from tests.benchmarks.processes import megabytes
from tests.benchmarks.rig import Effects, from_clients, production, seconds_of, show

RUNS, SECONDS, DECISIONS = 200, 10, 20
BACKLOG = 600
CONNECTIONS = (
    "SELECT count(*) - 1 FROM pg_stat_activity "
    "WHERE datname = current_database() AND backend_type = 'client backend'"
)


def _start(system, agent, runs=RUNS, seconds=SECONDS):
    from_clients(lambda _: system.start_run(agent, {"seconds": seconds}), range(runs))


def _waiting_reviews(site, effects):
    from_clients(lambda _: site.start_run("paying", {"port": effects.port}), range(DECISIONS))
    site.settle()
    return site.open_review_ids()


def _decisions(seconds):
    return f"p50 {median(seconds):.2f} s, longest {max(seconds):.2f} s"


def crowd(postgres):
    """200 runs that each wait 10 seconds, on one worker with default settings"""
    with (
        Effects() as effects,
        production(postgres) as site,
        aegra(postgres, site.folder, effects) as peer,
    ):
        theirs = None
        if peer:
            _start(peer, "async", 10, 0)
            peer.settle()
            theirs = seconds_of(lambda: (_start(peer, "async"), peer.settle()))
            assert not peer.failures()
            show("Aegra, async", f"{theirs:.1f} s")
    for mode, server in {"Production": postgres, "Embedded": None}.items():
        for agent in ("sync", "async"):
            with Effects() as effects, production(server) as site:
                seconds, memory, connections, waits = _through_a_crowd(site, agent, effects)
            text = f"{seconds:.1f} s" + (f" ({seconds / theirs:.2f}x)" if theirs else "")
            text += f", {memory:.0f} MB" + (f", {connections} connections" if server else "")
            show(f"{mode}, {agent}", text)
            show("  Decision to effect meanwhile", _decisions(waits))


def _through_a_crowd(site, agent, effects):
    """The decisions are spread over the whole time, so some meet the starts and the ends."""
    reviews, waits, memory, connections = _waiting_reviews(site, effects), [], [], []
    with ThreadPoolExecutor(1) as starter:
        began, starting = time.perf_counter(), starter.submit(_start, site, agent)
        for number, review in enumerate(reviews):
            time.sleep(max(0, began + number * (SECONDS + 1) / DECISIONS - time.perf_counter()))
            waits.append(effects.seconds_from(site.approve, review))
            memory.append(megabytes(site.processes[-1]))
            connections.append(site.db.value(CONNECTIONS) if site.redis else 0)
        starting.result()
    site.settle()
    seconds = time.perf_counter() - began
    assert site.count_runs("completed") == RUNS + DECISIONS
    return seconds, max(memory), max(connections), waits


def backlog(postgres):
    """Decision to effect behind more new runs than there are slots"""
    for mode, server in {"Production": postgres, "Embedded": None}.items():
        with Effects() as effects, production(server) as site:
            reviews, waits, queued = _waiting_reviews(site, effects), [], []
            _start(site, "sync", BACKLOG)
            for review in reviews:
                queued.append(site.count_runs("queued"))
                waits.append(effects.seconds_from(site.approve, review))
                time.sleep(SECONDS / DECISIONS)
        show(f"{mode}, with up to {max(queued)} queued", _decisions(waits))
