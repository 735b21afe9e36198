import json
import re

import pytest

from tests.support.site import Site
from tests.support.waiting import wait_for

QUEUE = [
    ("approval", "buy_item", "quick"),
    ("approval", "issue_refund", "full"),
    ("approval", "issue_refund", "full"),
    ("approval", "open_ticket", "quick"),
    ("approval", "paid_search", "quick"),
    ("approval", "send_email", "full"),
    ("handover", "", "full"),
    ("output", "", "quick"),
    ("question", "", "quick"),
]
FACTS = """
import json
from django.contrib.auth import authenticate
from agents.examples.shop.models import Refund
from approvals.models import PolicyVersion, Run, SavedReason, User
logins = [User.objects.get(username=name) for name in ("demo", "demo-finance")]
print(json.dumps({{
    "logins": [[u.role, u.is_active, u.check_password({password!r}), u.groups.get().name] for u in logins],
    "starters": sorted({{run.started_by.role for run in Run.objects.all()}}),
    "runs": sorted(Run.objects.values_list("status", flat=True)),
    "refunds": [[refund.order_id, str(refund.amount)] for refund in Refund.objects.order_by("pk")],
    "reasons": SavedReason.objects.count(),
    "policies": PolicyVersion.objects.count(),
}}))
"""


def start_demo(site):
    """Returns the open reviews, once every run waits or has ended."""
    site.start("--demo")

    def settled():
        reviews = site.get("/reviews", status="open").json()["items"]
        return reviews if len(reviews) >= len(QUEUE) else None

    reviews = wait_for(settled, "the demo's queue")
    wait_for(lambda: not {"queued", "running"} & set(facts(site)["runs"]), "the runs to settle")
    return reviews


def facts(site):
    *_, password = re.findall(r"^Username: demo\nPassword: (\S+)$", site.log.read_text(), re.M)
    return json.loads(site.shell(FACTS.format(password=password)))


@pytest.fixture
def demo(site):
    site.env["HITL_EXAMPLES"] = "1"  # for the worker and the shell, which have no --demo
    return site


def test_the_demo_fills_the_queue_once_and_its_work_can_be_finished(demo):
    reviews = start_demo(demo)

    first = facts(demo)
    assert sorted((r["kind"], r["tool"] or "", r["tier"]) for r in reviews) == QUEUE
    assert first == {
        "logins": [["admin", True, True, "finance"], ["reviewer", True, True, "finance"]],
        "starters": ["agent"],
        "runs": ["completed"] + ["waiting"] * len(QUEUE),
        "refunds": [["ORD-5004", "64.00"]],
        "reasons": 5,
        "policies": 1,
    }
    assert "simulated" in demo.log.read_text()

    demo.kill()
    assert start_demo(demo) == reviews
    assert facts(demo) == first

    refunds = {r["args"]["amount"]: r for r in reviews if r["tool"] == "issue_refund"}
    roles = [message["type"] for message in refunds[240]["state"]["messages"]]
    assert roles[:5] == ["human", "ai", "human", "ai", "human"]
    demo.decide(refunds[240], args=refunds[240]["args"] | {"amount": 120})
    finished = demo.wait_for_run(refunds[240]["run"], "completed")
    assert "refunded $120.00" in finished["state"]["messages"][-1]["content"]

    assert demo.decide(refunds[1450], user="reviewer").status_code == 403
    assert demo.decide(refunds[1450], user="finance1").json()["status"] == "open"
    assert demo.decide(refunds[1450], user="finance2").json()["status"] == "approved"
    demo.wait_for_run(refunds[1450]["run"], "completed")
    assert facts(demo)["refunds"][1:] == [["ORD-5001", "120.00"], ["ORD-5003", "1450.00"]]


def test_the_shop_is_there_only_with_the_examples_on(tmp_path):
    look = """
from django.db import connection
from agents.manifest import list_agents
from approvals.services.policies import active_policy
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
