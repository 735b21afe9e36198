"""Leave the runs of `cases.py` as this version leaves them, and store the site beside this file.

python -m tests.releases.paused.record VERSION
"""

import json
import sys
import tempfile

from tests.releases.dumps import dump
from tests.releases.paused.cases import HERE, at_rest, cases_of, effects_in, find, new_site, title
from tests.support.site import KEY

# With the server down, no worker hears of these.
DECIDE = """
from django.test import Client
for id, body in {decisions!r}:
    reply = Client(SERVER_NAME="localhost", HTTP_AUTHORIZATION="Bearer {token}").post(
        f"/api/v1/reviews/{{id}}/decisions", body, content_type="application/json"
    )
    assert reply.status_code == 201, reply.content
"""
# No review may ever lapse.
MOVE_DEADLINES = """
from datetime import UTC, datetime
from approvals.models import Review
for deadline in ("remind_at", "escalate_at", "expires_at"):
    due = Review.objects.open().exclude(**{deadline: None})
    due.update(**{deadline: datetime(2999, 1, 1, tzinfo=UTC)})
"""


def review_for(site, run, start):
    found, reviews = at_rest(site, run)
    review = find(reviews, start)
    assert review, (start, found["agent"], found["error"], list(map(title, reviews)))
    return review


def let_tools_start_again(site, run):
    """Release 0.1 did so unasked, and the cases' steps were written for it."""
    while review := find(at_rest(site, run)[1], "rerun"):
        site.decide(review).raise_for_status()


def leave_runs(site, cases):
    runs, unheard = {}, []
    for name, case in cases.items():
        input = {"messages": [{"role": "user", "content": case.says}]} if case.says else {}
        runs[name] = run = site.start_run(case.agent, input)
        for start, decision in case.before:
            site.decide(review_for(site, run, start), **decision).raise_for_status()
            let_tools_start_again(site, run)
        for start, decision in case.unheard:
            review = review_for(site, run, start)
            body = {"verdict": "approve", "version": review["version"], "confirm": True}
            unheard.append((review["id"], body | decision))
        found, reviews = at_rest(site, run)
        print(f"{name}: {found['status']}", list(map(title, reviews)))
    site.kill()
    site.shell(DECIDE.format(decisions=unheard, token=site.tokens["reviewer"]) + MOVE_DEADLINES)
    return runs


def hide_paths(folder, *places):
    """The tracebacks of failed runs name files."""
    for file in folder.glob("*.sql"):
        text = file.read_text()
        for place in places:
            text = text.replace(str(place), "...")
            assert str(place).encode().hex().upper() not in text, f"A blob holds {place}."
        file.write_text(text)


def record(release):
    (folder := HERE / release).mkdir()  # a release's data is never recorded twice
    with (
        tempfile.TemporaryDirectory() as scratch,
        new_site(scratch, HITL_ENCRYPTION_KEY=KEY) as site,
    ):
        site.hitl("migrate")
        site.start()
        known = {"runs": leave_runs(site, cases_of(release)), "tokens": site.tokens}
        known["effects"] = effects_in(site.folder)
        site.hitl("audit", "verify")
        dump(site, None, folder)
    hide_paths(folder, HERE.parents[2], sys.prefix, sys.base_prefix, scratch)
    (folder / "known.json").write_text(json.dumps(known, indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1])
