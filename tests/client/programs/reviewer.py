"""The person who decides. It needs only httpx, so it also works in each framework's environment."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx

PATIENCE_SECONDS = 60


def wait_for(check):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := check()):
        assert time.monotonic() < deadline, "Gave up waiting"
        time.sleep(0.05)
    return found


class Reviewer:
    def __init__(self, env=os.environ):
        self.database = env["TEST_SITE_DATABASE"]
        self.http = httpx.Client(
            base_url=f"{env['HITL_URL']}/api/v1",
            headers={"Authorization": f"Bearer {env['TEST_REVIEWER_TOKEN']}"},
            timeout=PATIENCE_SECONDS,
        )

    def open_reviews(self):
        reviews = self.http.get("/reviews", params={"status": "open"}).json()["items"]
        return [review for review in reviews if review["kind"] == "approval"]

    def next_review(self):
        return wait_for(self.open_reviews)[0]

    def decide(self, verdict="approve", review=None, edit=None, **more):
        """Returns the review, with what was sent as its `context`."""
        review = review or self.next_review()
        review["context"] = self.http.get(f"/runs/{review['run']}").json()["state"]
        body = {"verdict": verdict, "version": review["version"], "confirm": True, **more}
        if edit:
            body["args"] = review["args"] | edit
        reply = self.http.post(f"/reviews/{review['id']}/decisions", json=body)
        assert reply.is_success, reply.text
        return review

    def clear(self):
        for review in self.open_reviews():
            self.decide("reject", review, reason="Left by an earlier test")

    @contextmanager
    def meanwhile(self, work):
        with ThreadPoolExecutor() as pool:
            done = pool.submit(work)
            yield done
            done.result()

    def deciding(self, *args, **more):
        return self.meanwhile(lambda: self.decide(*args, **more))

    def actions(self):
        """The API lists none."""
        with closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            return database.execute("SELECT * FROM approvals_action ORDER BY created_at").fetchall()

    def last_action(self, status):
        """Once it has this status: withdrawals and outcomes may arrive late."""
        wait_for(lambda: [row for row in self.actions()[-1:] if row["status"] == status])
        row = self.actions()[-1]
        return self.http.get(f"/actions/{row['id']}").json() | {"session": row["session"]}
