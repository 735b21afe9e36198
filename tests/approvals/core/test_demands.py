"""Neither an edit, a second exemption, trust nor time lets through what should wait."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.core import kill_switch
from approvals.policy.trust import has_approved_numbers
from tests.approvals.policy.lab import REFUND_RULES, Lab
from tests.support.api import Api
from tests.support.desk import user

SECOND_EXEMPTION = """
  - {name: bigger, when: tool == "refund" && args.amount <= 150, then: auto, exempt: true,
     cap: {per: args.customer_id, total: 300, within: 1 month}}
"""
TWO = "rules: [{name: two, when: cost > 10, then: full, approvals: 2}]"


@pytest.fixture
def lab(desk):
    return Lab(desk)


def finance(name):
    return user(name, groups=["finance"])


def release(desk, switch, run):
    kill_switch.release(switch, user("admin", "admin"))
    return desk.work(run)


def stop():
    return kill_switch.engage(user("admin", "admin"))


@pytest.mark.parametrize("added_after", [0, 2])
def test_what_runs_alone_counts_against_every_cap_that_matches(lab, desk, added_after):
    desk.publish(REFUND_RULES)
    actions = [lab.call("refund", amount=99) for _ in range(added_after)]
    desk.publish(REFUND_RULES + SECOND_EXEMPTION)

    actions += [lab.call("refund", amount=99) for _ in range(5 - added_after)]

    assert [action.tier for action in actions] == ["auto"] * 3 + ["full"] * 2
    assert "has had $198.00 of $300.00" in " ".join(actions[2].assessment.reasons)


def test_renaming_a_rule_gives_no_fresh_allowance(lab, desk):
    desk.publish(REFUND_RULES)
    lab.call("refund", amount=100), lab.call("refund", amount=100)

    desk.publish(REFUND_RULES.replace("routine-refund", "renamed"))

    assert lab.call("refund", amount=100).tier == "full"


@pytest.mark.parametrize("amount", [950, 20])
def test_an_edit_below_a_rules_line_still_needs_its_approvers(lab, desk, amount):
    desk.publish(REFUND_RULES)
    action = lab.call("refund", amount=1450)

    lab.decide(action, args=action.args | {"amount": amount}, by=finance("first"))
    assert lab.effects == []
    lab.decide(action, by=finance("second"))

    assert lab.effects == [f"refund {amount}"]


def test_a_stricter_policy_reaches_a_review_that_waits(lab, desk):
    action = lab.call("refund", amount=50)
    desk.publish(TWO)

    lab.decide(action)
    assert lab.effects == []
    lab.decide(action, by=user("second"))

    assert lab.effects == ["refund 50"]


def test_a_laxer_policy_asks_no_less_of_a_review_that_waits(lab, desk):
    desk.publish(TWO)
    action = lab.call("refund", amount=50)
    desk.publish("{}")

    lab.decide(action)

    assert (lab.effects, action.status) == ([], "pending")


def test_a_stricter_policy_reaches_an_approval_that_is_held(lab, desk):
    action, switch = lab.call("refund", amount=50), stop()
    lab.decide(action)
    desk.publish(TWO)

    review = desk.review(release(desk, switch, action.run))
    assert lab.effects == []
    desk.decide(review, by=user("second"))

    assert lab.effects == ["refund 50"]


def test_a_stricter_policy_reaches_an_automatic_action_that_is_held(lab, desk):
    switch = stop()
    action = lab.call("search")
    desk.publish("""rules: [{name: look, when: tool == "search", then: quick}]""")

    review = desk.review(release(desk, switch, action.run))
    assert lab.effects == []
    desk.decide(review)

    assert lab.effects == ["search"]


@pytest.mark.parametrize(("hours", "runs"), [(23, True), (25, False)])
def test_an_approval_unused_for_too_long_goes_back_to_review(lab, desk, hours, runs):
    action, switch = lab.call("refund", amount=50), stop()
    lab.decide(action)

    with time_machine.travel(timezone.now() + timedelta(hours=hours)):
        run = release(desk, switch, action.run)
        assert bool(lab.effects) == runs
        if not runs:
            assert "It was approved over 1 day ago" in desk.review(run).problem
            desk.decide(desk.review(run))

    assert lab.effects == ["refund 50"]


@pytest.mark.parametrize("change", ["policy", "time"])
def test_an_agent_elsewhere_can_no_longer_claim_such_an_approval(desk, submit, change):
    desk.publish(tools := "tools: {pay: {cost: args.amount}}\n")
    action, app = submit("pay", {"amount": 50}), Api(user("app", "agent"))
    Api(user("reviewer")).decide(action.reviews.get(), confirm=True)
    if change == "policy":
        desk.publish(tools + TWO)

    with time_machine.travel(timezone.now() + timedelta(hours=25 if change == "time" else 0)):
        assert app.post(f"/actions/{action.pk}/claim").status_code == 409
        assert app.get(f"/actions/{action.pk}").json()["status"] == "pending"


@pytest.mark.parametrize(
    "large",
    [50_000, "50000", "$50,000", -50_000, [50_000], "50 000", "50.000,00", "50k", "5円", "fifty"],
)
def test_trust_covers_no_larger_number_than_was_approved(desk, submit, large):
    desk.publish("tools: {credit: {reversibility: reversible}}")

    def credit(points):
        return submit("credit", {"points": points}, on_behalf_of="ana")

    for _ in range(3):
        Api(user("reviewer")).decide(credit(1).reviews.get())

    assert [credit(1).tier, credit(large).tier] == ["auto", "quick"]


@pytest.mark.parametrize(
    ("approved", "now", "is_covered"),
    [
        ("9 points", "5 points", True),
        ("9 points", "500 points", False),
        ("100 pts", "50k", False),
        ("1,00 €", "9,9 €", False),
        ("ORD-1", "ORD-5001", True),
        ("Hello", "2 parcels are late", True),
    ],
)
def test_a_number_in_a_text_compares_only_with_one_written_alike(approved, now, is_covered):
    assert has_approved_numbers({"x": now}, [{"x": approved}]) == is_covered


@pytest.mark.parametrize(
    ("first", "second", "tier"),
    [
        ("4111111111111111", "4111 1111 1111 1111", "full"),
        ("3782-822463-10005", "378282246310005", "full"),
        ("DE89 3704 0044 0532 0130 00", "de89370400440532013000", "full"),
        ("C-12-3", "C-1-23", "auto"),
    ],
)
def test_a_card_in_other_groups_gets_no_fresh_allowance(lab, desk, first, second, tier):
    desk.publish(REFUND_RULES)
    for _ in range(2):
        assert lab.call("refund", amount=100, customer_id=first).tier == "auto"

    assert lab.call("refund", amount=100, customer_id=second).tier == tier
