"""Exemptions and floors, through the real runner and database."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.core import kill_switch
from approvals.core.errors import Forbidden
from approvals.core.reviews.decisions import NeedsConfirmation
from approvals.models import Action, AuditEvent
from tests.approvals.policy.lab import REFUND_RULES, Lab
from tests.support.desk import user

EXEMPT_ALL = REFUND_RULES.replace("<= 100", "<= 900").replace("total: 200", "total: 9000")
DENY_REFUNDS = "rules: [{name: no-refunds, when: tool == 'refund', then: deny}]"


@pytest.fixture
def lab(desk):
    return Lab(desk)


def test_an_action_keeps_its_facts_context_version_and_reasons(lab, desk):
    version = desk.publish("{}")

    action = lab.call("refund", "ana", amount=25)

    assert action.policy_version == version
    assert (action.assessment.facts.cost, action.assessment.context.autonomy) == (25, "supervised")
    assert action.assessment.reasons == (
        "Costs $25.00",
        "Cannot be undone (assumed)",
        "Affects a few people (assumed)",
    )


def test_a_cap_covers_refunds_up_to_its_total_for_each_customer(lab, desk):
    desk.publish(REFUND_RULES)
    refunds = [(90, "C-1"), (90, " c-1"), (20.01, "C-1"), (90, "C-2"), (20, "C-1")]

    actions = [lab.call("refund", amount=a, customer_id=customer) for a, customer in refunds]

    assert [action.tier for action in actions] == ["auto", "auto", "full", "auto", "auto"]
    assert actions[2].assessment.reasons[0] == (
        "Over the cap of “routine-refund”: "
        "this customer has had $180.00 of $200.00 in the last 30 days"
    )


def test_a_cap_outlasts_a_new_version_and_frees_up_as_its_period_passes(lab, desk):
    desk.publish(REFUND_RULES)
    lab.run(*[("refund", {"amount": 100})] * 2)
    desk.publish(REFUND_RULES)

    with time_machine.travel(timezone.now() + timedelta(days=29)):
        assert lab.call("refund", amount=1).tier == "full"
    with time_machine.travel(timezone.now() + timedelta(days=31)):
        assert lab.call("refund", amount=100).tier == "auto"


def test_an_exemption_that_errors_does_not_apply(lab, desk):
    desk.publish(REFUND_RULES)

    action = lab.call("refund", amount=5, customer_id=" ")

    assert action.tier == "full"
    assert "does not apply, because args.customer_id is empty" in action.assessment.reasons[0]


def test_a_rule_that_errors_means_a_full_review_and_says_why(lab, desk):
    desk.publish("rules: [{name: region, when: args.region == 'eu', then: quick}]")

    review = lab.call("search").reviews.get()

    assert (review.tier, lab.effects) == ("full", [])
    assert review.reasons[0] == "The rule “region” could not be checked: the call has no 'region'"


def test_a_negative_cost_in_a_run_means_a_full_review_and_says_why(lab, desk):
    desk.publish(REFUND_RULES)

    review = lab.call("refund", amount=-5).reviews.get()

    assert review.tier == "full"
    assert review.reasons[0] == "Its cost could not be worked out: A cost cannot be negative"


def test_low_confidence_asks_for_guidance(lab):
    action = lab.call("search", sure=0.55)

    assert (action.tier, action.assessment.wants_guidance) == ("quick", True)
    assert lab.call("search", sure=0.6).tier == "auto"


def test_the_session_cap_stops_small_spending_and_an_approval_starts_it_again(lab, desk):
    desk.publish("thresholds: {auto_below: 0.65}")
    run = lab.run(*[("search", {"price": price}) for price in (2, 3, 0, 1.5, 4, 1.25)])

    assert "unapproved spend to $6.50, past the cap of $5.00" in desk.review(run).reasons[0]
    desk.decide(desk.review(run))

    tiers = [action.tier for action in Action.objects.all()]
    assert tiers == ["auto", "auto", "auto", "full", "auto", "full"]


def test_a_session_is_a_thread_and_exempt_spending_is_not_counted(lab, desk):
    desk.publish("thresholds: {auto_below: 0.65}" + REFUND_RULES)
    search = ("search", {"price": 3})
    first = lab.run(("refund", {"amount": 50}), search)

    assert first.status == "completed"
    assert lab.run(search).status == "completed"
    assert lab.run(search, thread=first.thread).status == "waiting"


def test_from_ten_dollars_the_approver_confirms_the_amount(lab):
    lab.decide(lab.call("refund", amount=9.99), confirm=False)
    action = lab.call("refund", amount=10)

    with pytest.raises(NeedsConfirmation, match=r"\$10\.00"):
        lab.decide(action, confirm=False)
    assert lab.effects == ["refund 9.99"]
    lab.decide(action, confirm=True)
    assert lab.effects == ["refund 9.99", "refund 10"]


def test_a_rule_can_ask_for_two_approvers_from_a_group(lab, desk):
    desk.publish(REFUND_RULES)
    action = lab.call("refund", amount=1500)

    with pytest.raises(Forbidden):
        lab.decide(action)
    lab.decide(action, by=user("finance1", groups=["finance"]))
    assert lab.effects == []
    lab.decide(action, by=user("finance2", groups=["finance"]))
    assert lab.effects == ["refund 1500"]


def test_packs_combine_cover_reads_and_overrule_exemptions(lab, desk):
    desk.publish("compliance: [finance, healthcare]" + EXEMPT_ALL)

    read, refund = lab.call("read_chart"), lab.call("refund", amount=5)

    assert (read.tier, refund.tier, refund.charges.count()) == ("full", "full", 0)
    assert "The finance pack covers spending that cannot be undone" in refund.assessment.reasons
    assert lab.call("search").tier == "auto"


def test_under_a_pack_the_requester_cannot_approve(lab, desk):
    desk.publish("compliance: [healthcare]")
    action = lab.call("read_chart", "Reviewer")

    with pytest.raises(Forbidden, match="someone else"):
        lab.decide(action, by=user("reviewer"))
    lab.decide(action, by=user("colleague"))
    assert lab.effects == ["read_chart"]


def test_a_deny_rule_gives_the_agent_its_reason_and_asks_nobody(lab, desk):
    desk.publish(DENY_REFUNDS)

    action = lab.call("refund", amount=5)

    assert desk.state(action.run)["refusals"] == ["The rule “no-refunds” forbids it"]
    assert (action.status, action.reviews.count(), lab.effects) == ("denied", 0, [])


def test_a_later_deny_rule_stops_an_action_that_is_then_approved(lab, desk):
    action = lab.call("refund", amount=500)
    desk.publish(DENY_REFUNDS)

    lab.decide(action)

    assert (action.status, lab.effects) == ("denied", [])


def test_a_loosened_policy_does_not_release_a_waiting_action(lab, desk):
    action = lab.call("refund", amount=500)
    desk.publish(EXEMPT_ALL)

    assert desk.work(action.run).status == "waiting"
    run = lab.decide(action, "reject", reason="Already refunded")

    assert (desk.state(run)["refusals"], lab.effects) == (["Already refunded"], [])
    assert lab.call("refund", amount=500).status == "succeeded"


@pytest.mark.parametrize(
    ("scope", "ran"),
    [
        ({}, []),
        ({"agent": "lab"}, []),
        ({"tool": "search"}, ["read_chart"]),
        ({"agent": "lab", "tool": "search"}, ["read_chart"]),
        ({"agent": "other"}, ["search", "read_chart"]),
    ],
)
def test_a_kill_switch_holds_what_it_covers_until_it_is_released(lab, desk, scope, ran):
    admin = user("admin", "admin")
    switch = kill_switch.engage(admin, **scope)

    runs = [lab.call(tool).run for tool in ("search", "read_chart")]
    assert lab.effects == ran
    kill_switch.release(switch, admin)

    assert [desk.work(run).status for run in runs] == ["completed", "completed"]
    assert sorted(lab.effects) == ["read_chart", "search"]
    assert AuditEvent.objects.filter(kind__startswith="kill_switch", actor="admin").count() == 2


def test_an_approved_action_waits_until_the_last_switch_over_it_is_released(lab, desk):
    admin, action = user("admin", "admin"), lab.call("refund", amount=50)
    first, second = kill_switch.engage(admin), kill_switch.engage(admin, tool="refund")

    run = lab.decide(action)
    kill_switch.release(first, admin)
    assert (desk.work(run).status, lab.effects) == ("waiting", [])
    kill_switch.release(second, admin)

    assert (desk.work(run).status, lab.effects) == ("completed", ["refund 50"])


def test_an_exemption_to_a_quick_review_says_so(lab, desk):
    desk.publish(REFUND_RULES.replace("30d", "1d").replace("then: auto", "then: quick"))

    action = lab.call("refund", amount=20, customer_id="C-1")

    assert action.assessment.reasons[0] == (
        "Only a quick review under “routine-refund”: "
        "this customer has had $0.00 of $200.00 in the last day"
    )
