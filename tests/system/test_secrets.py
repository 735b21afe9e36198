"""A secret is planted in every way that one can arrive. Only the tool and the graph ever get it."""

import json
import re
from pathlib import Path

from approvals.values.secrets import MASK
from tests.support.receivers import MailServer, Receiver
from tests.support.waiting import wait_for
from tests.system.backups import everything_on_disk, query

PROJECT = Path(__file__).parent / "secrets"
SAID = "My card is 4111 1111 1111 1111, and my PIN is PLANTED-INPUT"
CARDS = {
    "said": "4111111111111111",
    "result": "5555555555554444",
    "reason": "4012888888881881",
    "note": "5105105105105100",
    "answer": "6011111111111117",
    "rating": "378282246310005",
    "incident": "371449635398431",
    "context": "6011000990139424",
}
SET_UP = """
from approvals.core import publishing
from approvals.integrations.destinations import add
from approvals.models import User
from approvals.policy.policy_file import load_policy
User.objects.filter(username="reviewer").update(email="reviewer@example.com")
topics = ["review.opened", "review.decided", "run.ended"]
print(add("webhook", "test", name="Hook", url={!r}, topics=topics).signing_secret)
publishing.publish(load_policy("tools: {{wire: {{secret: [iban], cost: 900}}}}"), "test")
"""
TYPED = """
from approvals.core.reviews.teamwork import add_note
from approvals.core.runs.control import rate_run
from approvals.insights.incidents.log import Findings, open_incident
from approvals.models import Run, User
run, admin = Run.objects.get(pk="{run}"), User.objects.get(username="admin")
add_note(run.reviews.first().pk, admin, "Was it {note}, or PLANTED EDIT?")
rate_run(run.pk, admin, 2, "It showed {rating} and PLANTED-EDIT")
open_incident(admin, Findings("Charged {incident}"), run.actions.get())
"""


def leaks_in(text, *others):
    text = re.sub("[ -]", "", text)
    found = re.findall(r"PLANTED\w{0,12}|908172635", text)
    return found + [
        secret for secret in (*CARDS.values(), *others) if secret.replace("-", "") in text
    ]


def work_through_a_hosted_run(site, smtp):
    input = {"messages": [{"role": "user", "content": SAID}], "pin": "PLANTEDINPUT"}
    input |= {"code": 908172635, "memo": "PIN PLANTEDINPUT"}
    run = site.start_run("shop", input, config={"configurable": {"api_key": "PLANTEDTOKEN"}})
    review = site.wait_for_review(run)
    wait_for(lambda: smtp.messages, "a mail")
    edit = review["args"] | {"pin": "PLANTEDEDIT", "memo": f"Not {review['args']['memo']}"}
    site.decide(review, args=edit, reason=f"Not {CARDS['reason']}").raise_for_status()
    for answer in ({"passphrase": "PLANTEDANSWER"}, f"Use {CARDS['answer']}"):
        site.decide(site.wait_for_review(run), "answer", answer=answer).raise_for_status()
    site.wait_for_run(run, "completed")
    site.shell(TYPED.format(run=run, **CARDS))


def work_through_an_outside_action(site):
    context = {"messages": [{"role": "user", "content": f"PLANTED OUTSIDE {CARDS['context']}"}]}
    call = {"agent": "bank", "tool": "wire", "args": {"iban": "PLANTEDOUTSIDE"}, "context": context}
    action = site.post("/actions", call, "app").json()
    assert action["args"] == {"iban": MASK}
    site.decide(site.get(f"/reviews/{action['review']}").json()).raise_for_status()
    claimed = site.post(f"/actions/{action['id']}/claim", user="app").json()
    outcome = {"status": "failed", "result": "No account PLANTED-OUTSIDE"}
    site.post(f"/actions/{action['id']}/outcome", outcome, "app").raise_for_status()
    return claimed["args"]


def everything_shown(site):
    reviews = site.get("/reviews").json()["items"]
    runs = [f"/runs/{run}" for (run,) in query(site, "SELECT id FROM approvals_run")]
    runs = [site.get(path).raise_for_status().json() for path in runs]
    pages = ["/", "/history/", "/runs/", "/audit/", "/incidents/1/", "/calibration/"]
    pages += [f"/reviews/{review['id']}/?full=1" for review in reviews]
    pages += [f"/runs/{run['id']}/?full=1" for run in runs]
    actions = query(site, "SELECT id FROM approvals_action")
    pages += [f"/admin/approvals/action/{action}/change/" for (action,) in actions]
    with site.log_in() as browser:
        shown = [browser.get(page).raise_for_status().text for page in pages]
    exports = [site.hitl(what, "export").stdout for what in ("audit", "history")]
    return "\n".join([json.dumps([reviews, runs]), *shown, *exports])


def test_a_planted_secret_reaches_its_tool_and_nothing_else(site, tmp_path):
    with MailServer() as smtp, Receiver() as hook:
        site.env |= {
            "HITL_AGENTS": str(PROJECT),
            "HITL_EMAIL_URL": f"smtp://127.0.0.1:{smtp.port}",
            "HITL_EMAIL_FROM": "reviews@example.com",
            "HITL_BASE_URL": site.url,
            "RECEIVED": str(tmp_path / "received"),
        }
        signing_secret = site.start().shell(SET_UP.format(hook.url)).strip()
        work_through_a_hosted_run(site, smtp)
        claimed = work_through_an_outside_action(site)
        site.wait_for_run(site.start_run("failing", {"memo": "PLANTEDLATE"}), "failed")
        wait_for(lambda: any(b"has expired" in sent.body for sent in hook.requests), "webhooks")
        wait_for(lambda: not query(site, "SELECT id FROM approvals_secret WHERE is_new"), "a sweep")

    paid, confirmed = map(json.loads, (tmp_path / "received").read_text().splitlines())
    assert paid == {
        "pin": "PLANTEDEDIT",
        "code": 908172635,
        "account": {"iban": "IBANPLANTEDNESTED"},
        "memo": "Not PIN PLANTEDINPUT",
    }
    assert confirmed == {
        "passphrase": "PLANTEDANSWER",
        "reply": f"Use {CARDS['answer']}",
        "token": "PLANTEDTOKEN",
        "said": SAID,
    }
    assert claimed == {"iban": "PLANTEDOUTSIDE"}
    sent = str([*(mail.get_content() for mail in smtp.messages), *(r.body for r in hook.requests)])
    shown, stored = everything_shown(site), everything_on_disk(site)
    assert "Paying with" in stored
    assert re.search(f"My card is {MASK}.?1111", shown)
    for text in (sent, shown, stored):
        assert leaks_in(text, signing_secret, "s3cret-path") == []
