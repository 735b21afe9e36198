"""Store simulated work as this version stores it, for every later version to open.

python -m tests.releases.record VERSION
"""

import json
import sys
import tempfile
from contextlib import closing

from langgraph_sdk import get_sync_client

from tests.releases.dumps import CONTENTS, PROJECT, dump, folder_for, new_site, wire
from tests.support.model_server import ModelServer
from tests.support.servers import Postgres
from tests.support.site import KEY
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
    "rerun": ("booker", {}),
    "keyed": ("stamper", {}),
    "same call": ("drifter", {}),
}
UNANSWERED = """
from approvals.models import Opinion
print(Opinion.objects.filter(p_wrong=None).count())
"""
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

from datetime import time, timedelta
from decimal import Decimal
from allauth.mfa.totp.internal.auth import TOTP
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import Group
from approvals.accounts import directory, users
from approvals.accounts.signing_in import configuration
from approvals.core import grants
from approvals.core.actions import external_actions
from approvals.core.reviews.decisions import Ballot, decide

shipped = external_actions.submit(admin, external_actions.Submission("depot", "ship", {"price": 9}))
lasting = grants.GrantRequest(timedelta(hours=8), Decimal(100))
decide(shipped.reviews.get().pk, admin, Ballot("approve", 1, confirm=True, grant=lasting))
finance = Group.objects.get(name="finance")
auditor = users.add_user("auditor", "auditor", actor=admin)
WorkingHours.objects.create(group=finance, zone="CET", days=[0, 1], start=time(9), end=time(17))
configuration.save_mapping(ProviderGroup(name="money", role="reviewer"), [finance], admin)
configuration.replace_scim_token(admin)
directory.add(directory.Person("auditor", "42", ["auditor@example.com"], is_active=True))
SocialAccount.objects.create(user=auditor, provider="https://id.example.com", uid="42")
TOTP.activate(auditor, "JBSWY3DPEHPK3PXP")
SlackApp.objects.create(bot_token="only-for-tests", workspace_id="T1", workspace="Shop")
Suspension.objects.create(rule="retired rule", missed=3, caught=5)
for deadline in ("remind_at", "escalate_at", "expires_at"):
    due = Review.objects.open().exclude(**{deadline: None})
    due.update(**{deadline: datetime(2999, 1, 1, tzinfo=UTC)})
"""


def start_in_a_thread(site):
    headers = {"HITL-On-Behalf-Of": "ann"}
    with get_sync_client(
        url=f"{site.url}/langgraph", api_key=site.tokens["app"], headers=headers
    ) as app:
        thread = app.threads.create(metadata={"title": "Notes"})["thread_id"]
        config = {"configurable": {"shop": "north", "api_key": "0123456789"}}
        return app.runs.create(thread, "rememberer", input={}, config=config)["run_id"]


def make_work(site):
    policy = (PROJECT / "policy.yaml").read_text() + "second_opinion: {model: 'openai:stand-in'}"
    (site.folder / "policy.yaml").write_text(policy)
    site.start().hitl("policy", "import", "policy.yaml")
    runs = {
        name: site.start_run(agent, input, on_behalf_of=f"customer-{number}@example.com")
        for number, (name, (agent, input)) in enumerate(INPUTS.items())
    }
    reviews = {name: site.wait_for_review(run) for name, run in runs.items()}
    edited = reviews["one vote of two"]["args"] | {"amount": 4_000}
    site.decide(reviews["one vote of two"], user="finance1", args=edited).raise_for_status()
    site.decide(reviews["interrupt"], "answer", answer={"confirmed": True}).raise_for_status()
    for name in ("approval", "completed", "rerun", "same call"):
        site.decide(reviews[name]).raise_for_status()
    site.wait_for_run(runs["completed"], "completed")
    site.decide(site.wait_for_review(runs["rerun"]), "answer", answer="aisle").raise_for_status()
    runs["context"] = start_in_a_thread(site)
    for name in ("interrupt", "approval", "rerun", "same call", "context"):
        site.wait_for_review(runs[name])
    wait_for(lambda: "waiting for a review" in wire(site), "the gateway's review")
    wait_for(lambda: site.shell(UNANSWERED).strip() == "0", "the second opinions")
    site.hitl("policy", "import", PROJECT / "policy.yaml")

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
    with (
        tempfile.TemporaryDirectory() as scratch,
        ModelServer() as model,
        new_site(scratch, postgres) as site,
    ):
        site.env |= model.env | {"HITL_ENCRYPTION_KEY": KEY}
        site.hitl("migrate")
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
        contents = json.loads(site.shell(CONTENTS))
        dump(site, postgres, folder)
    known = {"tokens": site.tokens, "runs": runs, "action": action}
    known |= {"replies": replies, "history": history, "contents": contents}
    (folder / "known.json").write_text(json.dumps(known, indent=1) + "\n")


if __name__ == "__main__":
    record(sys.argv[1], None)
    with closing(Postgres()) as server:
        record(sys.argv[1], server)
