"""Leave the runs of `cases.py` as release 0.1 leaves them, and store the site beside this file.

python -m tests.releases.paused.record SOURCE_OF_0.1
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.releases.dumps import dump
from tests.releases.paused.cases import CASES, HERE, at_rest, effects_in, find, new_site, title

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


def leave_runs(site):
    runs, unheard = {}, []
    for name, case in CASES.items():
        input = {"messages": [{"role": "user", "content": case.says}]} if case.says else {}
        runs[name] = run = site.start_run(case.agent, input)
        for start, decision in case.before:
            site.decide(review_for(site, run, start), **decision).raise_for_status()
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


def record(source):
    os.environ["PYTHONPATH"] = str(source)
    (folder := HERE / "0.1").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, new_site(scratch) as site:
        assert site.shell("import approvals; print(approvals.__file__)").startswith(str(source))
        site.hitl("migrate")
        site.start()
        known = {"runs": leave_runs(site), "tokens": site.tokens}
        known["effects"] = effects_in(site.folder)
        site.hitl("audit", "verify")
        dump(site, None, folder)
    hide_paths(folder, HERE, source, sys.prefix, sys.base_prefix, scratch)
    (folder / "known.json").write_text(json.dumps(known, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
