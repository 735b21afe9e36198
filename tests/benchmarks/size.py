"""How the pages and the backtest fare as history grows."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median

import httpx

from tests.benchmarks import copies
from tests.benchmarks.processes import megabytes
from tests.benchmarks.rig import production, seconds_of, show
from tests.support.site import PASSWORD

FEW, MANY = 1_000, 100_000  # open reviews, with ten times as many actions
VISITS = 30
_TALLY = """
from approvals.insights.calibration.tallies import tally_next_day
while tally_next_day(): pass
"""


@contextmanager
def site_without_worker(postgres):
    """So that every query counted is a page's own."""
    with production(postgres, workers=0) as site:
        worker = site.start_worker(1)
        originals = copies.make_originals(site)
        worker.terminate()
        worker.wait()
        yield site, originals


def fill(site, originals, open_reviews):
    copies.add_ended_runs(site.db, originals, open_reviews)
    copies.add_waiting_runs(site.db, originals, open_reviews)
    site.db.connection.execute("VACUUM ANALYZE")


class Visitor:
    def __init__(self, site):
        self.db = site.db
        self.http = httpx.Client(base_url=site.url, timeout=60, trust_env=False)
        token = self.http.get("/login/").cookies["hitl_csrf"]
        form = {"username": "reviewer", "password": PASSWORD, "csrfmiddlewaretoken": token}
        assert self.http.post("/login/", data=form).is_redirect
        review = site.db.value(
            "SELECT id FROM approvals_review WHERE status = 'open' ORDER BY created_at DESC LIMIT 1"
        )
        self.paths = {
            "Queue": "/",
            "Review": f"/reviews/{review}/",
            "Calibration": "/calibration/",
        }

    def visit(self, page):
        self.http.get(self.paths[page]).raise_for_status()

    def queries_for(self, page):
        before = self.db.statements()
        self.visit(page)
        return self.db.statements() - before


def pages(postgres):
    """Pages at 1,000 and at 100,000 open reviews"""
    with ExitStack() as stack:
        visitors = []
        for open_reviews in (FEW, MANY):
            site, originals = stack.enter_context(site_without_worker(postgres))
            fill(site, originals, open_reviews)
            site.shell(_TALLY)  # the sweep's work, done at once
            visitors.append(Visitor(site))
        site.db.connection.execute("CHECKPOINT")
        times = {(page, visitor): [] for page in visitors[0].paths for visitor in visitors}
        for _ in range(VISITS):
            for page, visitor in times:
                times[page, visitor].append(1000 * seconds_of(visitor.visit, page))
        for page in visitors[0].paths:
            few, many = (median(times[page, visitor]) for visitor in visitors)
            queries = " and ".join(str(visitor.queries_for(page)) for visitor in visitors)
            show(page, f"{few:.1f} and {many:.1f} ms ({many / few:.2f}x), {queries} queries")
        queue, calibration = (median(times[page, visitors[1]]) for page in ("Queue", "Calibration"))
        show("Calibration beside the queue, at 100,000", f"{calibration / queue:.2f}x")


def backtest(postgres):
    """A backtest of ten times the history"""
    results = []
    with ExitStack() as stack:
        for open_reviews in (FEW, 10 * FEW):
            site, originals = stack.enter_context(site_without_worker(postgres))
            start_up = min(_backtest(site)[1] for _ in range(2))
            fill(site, originals, open_reviews)
            results.append((site, start_up))
        results = [(*_backtest(site), start_up) for site, start_up in results]
    for actions, seconds, memory, start_up in results:
        text = f"{seconds - start_up:.1f} s after {start_up:.1f} s of start-up, {memory:.0f} MB"
        show(f"{actions:,} actions", text)
    (few, few_memory), (many, many_memory) = ((r[1] - r[3], r[2]) for r in results)
    show("Ratio", f"{many / few:.1f}x the time, {many_memory / few_memory:.2f}x the memory")


def _backtest(site):
    """The number of actions, the seconds and the peak megabytes."""
    began, command = time.perf_counter(), [site.program, "backtest", "--json"]
    with subprocess.Popen(command, env=site.env, cwd=site.folder, stdout=subprocess.PIPE) as child:
        report = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    return report["actions"], time.perf_counter() - began, usage.ru_maxrss / 1024


def arguments(postgres):
    """The queue with 20 reviews of 5 MB arguments, beside small ones"""
    with ExitStack() as stack:
        visitors = []
        for size in (50, 5_000_000):
            site = stack.enter_context(production(postgres))
            for _ in range(20):
                site.start_run("sending", {"note": "word ", "steps": size // 5})
            site.settle()
            visitors.append((site, Visitor(site)))
        times = [[], []]
        for _ in range(VISITS):
            for own, (_, visitor) in zip(times, visitors, strict=True):
                own.append(1000 * seconds_of(visitor.visit, "Queue"))
        for _, visitor in visitors:
            with ThreadPoolExecutor(8) as tabs:
                list(tabs.map(visitor.visit, ["Queue"] * 80))
        small, large = map(median, times)
        show("The page", f"{small:.0f} and {large:.0f} ms ({large / small:.2f}x)")
        memory = " and ".join(f"{megabytes(site.server):.0f}" for site, _ in visitors)
        show("The web server, after eight tabs", f"{memory} MB")
