"""Store simulated work as this version stores it, for every later version to open.

python -m tests.releases.record 0.2
"""

import json
import sys
import tempfile
from contextlib import closing

from tests.releases.dumps import PROJECT, dump, folder_for, new_site
from tests.support.servers import Postgres
from tests.support.waiting import wait_for

INPUTS = {
    "completed": ("payer", {"payments": {"completed": 30}}),
    "approval": ("payer", {"payments": {"automatic": 5, "first": 100, "second": 240}}),
    "one vote of two": ("payer", {"payments": {"large": 5_000}}),
    "tool call": ("assistant", {"messages": [{"role": "user", "content": "account 1"}]}),
    "middleware": ("middleware", {"messages": [{"role": "user", "content": "account 2"}]}),
    "question": ("asker", {}),
    "interrupt": ("interrupter", {}),
    "conversation": ("survey", {}),
    "breakpoint": ("stepper", {}),
    "output": ("writer", {}),
    "handover": ("quitter", {}),
    "unknown outcome": ("payer", {"payments": {"doubtful": 70}}),
}

# What has no route in the API. Then every deadline moves, so that no review ever lapses.
THE_REST = """
from datetime import UTC, datetime
from approvals.insights.learning.training import Example, train
from approvals.models import *
from approvals.integrations import destinations
from approvals.core import drafts
from approvals.insights.incidents import log
from approvals.core import kill_switch
from approvals.core.reviews import saved_reasons
from approvals.core.reviews import teamwork

admin, review = User.objects.get(username="admin"), Review.objects.open().get(kind="handover")
teamwork.add_note(review.pk, admin, "Called back")
saved_reasons.save(SavedReason(text="Outside the return window"), admin)
kill_switch.engage(admin, tool="retired_tool", reason="No longer used")
drafts.edit(admin, {"confirm_from": 10}, {"confirm_from": 25})
paid = Action.objects.get(tool="pay", status="succeeded", run__status="completed")
log.open_incident(admin, log.Findings("Paid the wrong card", "low"), paid)
Destination.objects.create(
    name="Ledger", medium="webhook", url="https://hooks.example.com/hitl", is_active=False,
    topics=["review.decided"],
)
lessons = [Example("", str(n), "pay", {"cost": n % 3}, n % 3 == 2) for n in range(60)]
model = train(lessons).model_dump()
LearnedModel.objects.create(weights=model, trade_offs={}, held_out={}, judged=60, wrong=20)
for deadline in ("remind_at", "escalate_at", "expires_at"):
    due = Review.objects.open().exclude(**{deadline: None})
    due.update(**{deadline: datetime(2999, 1, 1, tzinfo=UTC)})
"""


def make_work(site):
    site.start().hitl("policy", "import", PROJECT / "policy.yaml")
    runs = {
        name: site.start_run(agent, input, on_behalf_of=f"customer-{number}@example.com")
        for number, (name, (agent, input)) in enumerate(INPUTS.items())
    }
    reviews = {name: site.wait_for_review(run) for name, run in runs.items()}
    edited = reviews["one vote of two"]["args"] | {"amount": 4_000}
    site.decide(reviews["one vote of two"], user="finance1", args=edited).raise_for_status()
    site.decide(reviews["interrupt"], "answer", answer={"confirmed": True}).raise_for_status()
    site.decide(reviews["approval"]).raise_for_status()
    site.decide(reviews["completed"]).raise_for_status()
    site.wait_for_run(runs["completed"], "completed")
    for name in ("interrupt", "approval"):
        site.wait_for_review(runs[name])

    (hold := site.folder / "hold-doubtful").touch()
    site.decide(reviews["unknown outcome"]).raise_for_status()
    wait_for(lambda: "doubtful" in (site.folder / "effects.jsonl").read_text(), "the effect")
    site.kill()
    hold.unlink()
    site.start().wait_for_review(runs["unknown outcome"])
    return runs


def record(release, postgres):
    folder = folder_for(release, postgres)
    folder.mkdir(parents=True)  # a release's data is never recorded twice
    with tempfile.TemporaryDirectory() as scratch, new_site(scratch, postgres) as site:
        runs = make_work(site)
        call = {"agent": "warehouse", "tool": "ship", "args": {"price": 12.5}}
        action = site.post("/actions", call, "app").json()["id"]
        site.shell(THE_REST)
        paths = [f"/runs/{run}" for run in runs.values()]
        paths += [f"/reviews/{review['id']}" for review in site.get("/reviews").json()["items"]]
        replies = {path: site.get(path).json() for path in [*paths, f"/actions/{action}"]}
        history = list(map(json.loads, site.hitl("history", "export").stdout.splitlines()))
        site.hitl("audit", "verify")
        site.kill()
        dump(site, postgres, folder)
    known = {"tokens": site.tokens, "runs": runs, "action": action}
    known |= {"replies": replies, "history": history}
    (folder / "known.json").write_text(json.dumps(known, indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1], None)
    with closing(Postgres()) as server:
        record(sys.argv[1], server)
