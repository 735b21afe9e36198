import json
import re

import pytest

from tests.support.site import Site

QUEUE = [
    ("approval", "buy_item", "quick"),
    ("approval", "issue_refund", "full"),
    ("approval", "issue_refund", "full"),
    ("approval", "open_ticket", "quick"),
    ("approval", "paid_search", "quick"),
    ("approval", "send_email", "full"),
    ("breakpoint", "", "quick"),
    ("handover", "", "full"),
    ("output", "", "quick"),
    ("question", "", "quick"),
]
FACTS = """
import json, time
from agents.examples.shop.models import Refund
from approvals.models import Opinion, PolicyVersion, Run, SavedReason, User
for _ in range(900):
    working = Run.objects.filter(status__in=["queued", "running"])
    if not working.exists() and not Opinion.objects.exclude(ends_by=None).exists():
        break
    time.sleep(0.1)
live = Run.objects.filter(simulated=False)
logins = [User.objects.get(username=name) for name in ("demo", "demo-finance")]
print(json.dumps({{
    "logins": [
        [user.role, user.is_active, user.check_password({password!r}), user.groups.get().name]
        for user in logins
    ],
    "starters": sorted({{run.started_by.role for run in live}}),
    "runs": sorted(live.values_list("status", flat=True)),
    "has_history": Run.objects.filter(simulated=True).count() > 500,
    "refunds": [[refund.order_id, str(refund.amount)] for refund in Refund.objects.order_by("pk")],
    "reasons": SavedReason.objects.count(),
    "policies": PolicyVersion.objects.count(),
}}))
"""


def start_demo(site):
    """Returns the open reviews and what the database holds, once runs and opinions are at rest."""
    site.start("--demo")
    *_, password = re.findall(r"^Username: demo\nPassword: (\S+)$", site.log.read_text(), re.M)
    facts = json.loads(site.shell(FACTS.format(password=password)))
    reviews = site.get("/reviews", status="open").json()["items"]
    # The one refund that runs alone may be picked for a spot check.
    return [review for review in reviews if review["kind"] != "spot_check"], facts


@pytest.fixture
def demo(site):
    site.env["HITL_EXAMPLES"] = "1"  # for the worker and the shell, which have no --demo
    return site


@pytest.mark.long("production")
def test_the_demo_fills_the_queue_once_and_its_work_can_be_finished(demo):
    reviews, first = start_demo(demo)

    assert sorted((r["kind"], r["tool"] or "", r["tier"]) for r in reviews) == QUEUE
    assert first == {
        "logins": [["admin", True, True, "finance"], ["reviewer", True, True, "finance"]],
        "starters": ["agent"],
        "runs": ["completed"] + ["waiting"] * len(QUEUE),
        "has_history": True,
        "refunds": [["ORD-5004", "64.00"]],
        "reasons": 5,
        "policies": 2,
    }
    assert "simulated" in demo.log.read_text()

    demo.kill()
    assert start_demo(demo) == (reviews, first)

    refunds = {r["args"]["amount"]: r for r in reviews if r["tool"] == "issue_refund"}
    roles = [message["type"] for message in refunds[240]["state"]["messages"]]
    assert roles[:5] == ["human", "ai", "human", "ai", "human"]
    demo.decide(refunds[240], args=refunds[240]["args"] | {"amount": 120})
    finished = demo.wait_for_run(refunds[240]["run"], "completed")
    assert "refunded $120.00" in finished["state"]["messages"][-1]["content"]

    assert demo.decide(refunds[1450], user="reviewer").status_code == 403
    assert demo.decide(refunds[1450], user="finance1").json()["status"] == "open"
    assert demo.decide(refunds[1450], user="finance2").json()["status"] == "approved"
    finished = demo.wait_for_run(refunds[1450]["run"], "completed")
    assert "$1,450.00 for ORD-5003 (REF-3)" in finished["state"]["messages"][-1]["content"]


def test_the_shop_is_there_only_with_the_examples_on(tmp_path):
    look = """
from django.db import connection
from agents.loading.manifest import list_agents
from approvals.core.policies import active_policy
tables = [name for name in connection.introspection.table_names() if name.startswith("shop_")]
print(len(tables), "support_desk" in list_agents(), len(active_policy().rules))
if tables:
    from agents.examples.shop.models import Order
    print(Order.objects.get(pk="ORD-5001").total)
"""
    with Site(tmp_path) as site:
        assert site.shell(look).split() == ["0", "False", "0"]

        site.env["HITL_EXAMPLES"] = "1"
        assert site.shell(look).split() == ["6", "True", "0", "240.00"]
