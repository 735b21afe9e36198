"""How runs with slow tools share a worker's slots."""

from statistics import median

from tests.benchmarks.rig import Effects, from_clients, production, seconds_of, show

SLOW_RUNS, SLOW_SECONDS, ROUNDS = 32, 1, 3
FLOOD, FLOOD_SECONDS, DECISIONS = 600, 0.25, 20


def _start_slow_runs(site, count, seconds):
    from_clients(lambda _: site.start_run("slow", {"seconds": seconds}), range(count))


def _finish_slow_runs(site, count=SLOW_RUNS):
    _start_slow_runs(site, count, SLOW_SECONDS)
    site.settle()
    assert not site.count_runs("failed")


def slots(postgres):
    """Twice the slots, with a tool that takes a second"""
    with production(postgres, slots=4) as four, production(postgres, slots=8) as eight:
        rates = {four: [], eight: []}
        for site in rates:
            _finish_slow_runs(site, 8)
        for _ in range(ROUNDS):
            for site in rates:
                rates[site].append(SLOW_RUNS / seconds_of(_finish_slow_runs, site))
    few, many = map(median, rates.values())
    show("Runs a second, 4 and 8 slots", f"{few:.1f} and {many:.1f} ({many / few:.2f}x)")


def flood(postgres):
    """Decision to effect under a flood of new runs"""
    with Effects() as effects, production(postgres, slots=4) as site:
        from_clients(lambda _: site.start_run("paying", {"port": effects.port}), range(DECISIONS))
        site.settle()
        reviews = site.open_review_ids()
        _start_slow_runs(site, FLOOD, FLOOD_SECONDS)
        at_first = site.count_runs("queued")
        seconds = [effects.seconds_from(site.approve, review) for review in reviews]
        at_last = site.count_runs("queued")
    show("New runs queued", f"{at_first} at the first decision, {at_last} at the last")
    show("Waiting behind them would take", f"{at_first * FLOOD_SECONDS / 4:.0f} s or more")
    show("Decision to effect", f"p50 {median(seconds):.2f} s, longest {max(seconds):.2f} s")
