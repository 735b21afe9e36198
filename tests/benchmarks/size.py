"""How the pages and the backtest fare as history grows."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from statistics import median

import httpx

from tests.benchmarks import copies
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
    def __init__(self, site, originals):
        self.db = site.db
        self.http = httpx.Client(base_url=site.url, timeout=60, trust_env=False)
        token = self.http.get("/login/").cookies["hitl_csrf"]
        form = {"username": "reviewer", "password": PASSWORD, "csrfmiddlewaretoken": token}
        assert self.http.post("/login/", data=form).is_redirect
        (review,) = site.open_reviews(originals["waiting"])
        self.paths = {
            "Queue": "/",
            "Review": f"/reviews/{review['id']}/",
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
            visitors.append(Visitor(site, originals))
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
    for actions, seconds, megabytes, start_up in results:
        text = f"{seconds - start_up:.1f} s after {start_up:.1f} s of start-up, {megabytes:.0f} MB"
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
