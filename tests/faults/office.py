"""The people and applications around a failing site. They use the API, and try again on errors."""

import sqlite3
import time
from contextlib import closing, suppress
from uuid import UUID

import httpx
import psycopg

from tests.faults.scenarios import SCENARIOS, subject_of
from tests.support.waiting import PATIENCE_SECONDS, wait_for

# One query, in place of a request for each run in flight.
_NEWS = """
    SELECT run.id, review.id FROM approvals_run run
    LEFT JOIN approvals_review review ON review.run_id = run.id AND review.status = 'open'
    WHERE run.id IN ({runs}) AND (
        run.status IN ('completed', 'failed', 'cancelled')
        OR review.id IS NOT NULL AND run.status IN ({decide_while})
    )
"""


class Office:
    def __init__(self, site, *, hasty=False):
        """A hasty reviewer does not wait for the worker to put the run down."""
        self.site = site
        self.decide_while = "'waiting', 'queued', 'running'" if hasty else "'waiting'"
        self.trusts_the_books = True

    def request(self, path, body=None, key=""):
        user = "app" if path == "/runs" else "reviewer"
        headers = {"Authorization": f"Bearer {self.site.tokens[user]}"}
        headers |= {"Idempotency-Key": key} if key else {}

        def attempt():
            with suppress(httpx.TransportError):
                method = "POST" if body else "GET"
                reply = self.site.http.request(method, path, json=body, headers=headers)
                return None if reply.is_server_error else reply

        reply = wait_for(attempt, f"a reply from {path}")
        assert reply.is_success, f"{path} {body}: {reply.text}"
        return reply.json()

    def start(self, case):
        body = {"agent": case.agent, "input": case.input}
        case.run = self.request("/runs", body, key=case.name)["id"]
        return case

    def wait_for_end(self, case):
        def ended():
            run = self.request(f"/runs/{case.run}")
            return run if run["status"] in ("completed", "failed") else None

        return wait_for(ended, f"the end of {case}")

    def see_through(self, cases, at_once=20):
        """Returns when all have ended, or when nothing has moved for a long time."""
        unstarted, in_flight, last_news = list(cases), {}, time.monotonic()
        while (unstarted or in_flight) and time.monotonic() < last_news + PATIENCE_SECONDS:
            while unstarted and len(in_flight) < at_once:
                case = unstarted.pop(0)
                in_flight[UUID(case.run or self.start(case).run)] = case
            for run, review in self._news(in_flight):
                last_news = time.monotonic()
                if review:
                    self.decide(in_flight[run], self.request(f"/reviews/{review}"))
                else:
                    case = in_flight.pop(run)
                    case.end = self.request(f"/runs/{run}")
            time.sleep(0.2)

    def decide(self, case, review):
        if review["kind"] == "unknown_outcome":
            self._look_in_the_books(case, review)
            return
        subject = subject_of(review)
        decision = dict(SCENARIOS[case.agent].decisions[subject])
        if "args" in decision:
            decision["args"] = review["args"] | decision["args"]
        if decision["verdict"] == "approve":
            case.write("approving", subject)
        self._send(review, decision)
        case.accepted.append(subject)

    def _look_in_the_books(self, case, review):
        if not self.trusts_the_books:
            return
        found = [line for line in case.effects() if line["label"] == subject_of(review)]
        finding = {"happened": bool(found)}
        finding |= {"result": f"paid {found[0]['amount']}"} if found else {}
        self._send(review, {"verdict": "answer", "answer": finding})
        case.doubts += 1

    def _send(self, review, decision):
        body = decision | {"version": review["version"], "confirm": True}
        key = f"{review['id']}-{review['version']}"
        self.request(f"/reviews/{review['id']}/decisions", body, key)

    def _news(self, runs):
        ids = ", ".join(f"'{run.hex}'" for run in runs)
        with suppress(psycopg.OperationalError):
            rows = self.query(_NEWS.format(runs=ids, decide_while=self.decide_while))
            return [[cell and UUID(str(cell)) for cell in row] for row in rows]
        return []

    def stored_of(self, case):
        thread = self.request(f"/runs/{case.run}")["thread"]
        tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
        steps = self.query(f"SELECT * FROM approvals_step WHERE run_id = '{case.run}'")
        return steps, [
            self.query(f"SELECT * FROM {t} WHERE thread_id = '{thread}'") for t in tables
        ]

    def query(self, sql):
        if url := self.site.env.get("DATABASE_URL"):
            connection = psycopg.connect(url)
        else:
            connection = sqlite3.connect(self.site.folder / "data" / "hitl.sqlite3", timeout=30)
        with closing(connection):
            return connection.execute(sql).fetchall()
