"""Following advice, from the page to the next action."""

import pytest
from django.utils import timezone

from approvals.core import drafts
from approvals.insights.calibration.counting import Stretch, count
from approvals.insights.calibration.following import rule_for
from approvals.insights.incidents.log import Findings, open_incident
from approvals.models import Action, DraftChange, Run
from approvals.policy.evaluator import assess
from approvals.policy.facts import Call
from tests.support.desk import user
from tests.support.pages import open_page


def page():
    return open_page("/calibration/", user("lead", "admin"))


def decide_ten(lab, tool, verdict="approve", **args):
    for _ in range(10):
        lab.decide(lab.call(tool, **args), verdict)


def publish_draft():
    drafts.publish(user("lead"), drafts.current_draft().stamp)


def test_an_exemption_on_money_reaches_no_further_than_people_approved(lab):
    decide_ten(lab, "refund", amount=4.25)
    assert "Provisional: 63 more clean approvals in a row" in page().text

    draft = page().press("Draft an exemption")

    assert "up to $4.25 a call and $43.00 a day" in draft.text
    assert "in the draft" in page().text
    assert lab.call("refund", amount=4).tier == "full"
    publish_draft()
    assert "Refund (10, now exempt)" in page().text
    assert "Its rule is in force" in page().text
    assert lab.call("refund", amount=4.26).tier == "full"
    lab.run(*[("refund", {"amount": 4.25})] * 11)
    assert Action.objects.filter(tier="auto").count() == 10

    open_incident(user("lead"), Findings("Paid twice"), tool="refund")
    assert "An exemption from earlier advice still lets it run alone" in page().text


def test_the_cap_leaves_room_for_the_calls_that_already_run_alone(lab):
    decide_ten(lab, "search", price=0.5)
    assert lab.call("search", price=0.005).tier == "auto"

    assert "up to $0.50 a call and $6.00 a day" in page().press("Draft an exemption").text


def test_advice_never_replaces_a_colleagues_change_to_the_draft(lab):
    decide_ten(lab, "tag_ticket", "reject")
    stale, key = page(), "rules.deny-lab.tag_ticket"
    theirs = {"when": 'tool == "tag_ticket" && args.label == "vip"', "then": "deny"}
    drafts.edit(user("colleague", "admin"), {}, {key: theirs})

    assert "by colleague. Publish or drop that one first" in stale.press("Draft a deny rule").text
    assert drafts.current_draft().entries[key] == theirs


def test_a_floor_or_an_incident_withholds_the_advice(lab, desk):
    decide_ten(lab, "tag_ticket")
    stale = page()

    desk.publish("rules: [{name: look, when: tool == 'tag_ticket', then: quick}]")
    refused = stale.press("Draft an exemption")
    assert (refused.status, "The rule “look” asks for a quick" in refused.text) == (409, True)

    desk.publish("{}")
    open_incident(user("lead"), Findings("Wrong tag"), tool="tag_ticket")
    assert stale.press("Draft an exemption").status == 409
    assert "It has an open incident" in page().text
    assert not DraftChange.objects.exists()


def test_a_tool_that_a_rule_holds_is_never_called_exempt_or_offered_an_exemption(lab, desk):
    decide_ten(lab, "tag_ticket")
    page().press("Draft an exemption")
    publish_draft()
    assert "now exempt" in page().text
    look = {"when": "tool == 'tag_ticket'", "then": "quick"}

    drafts.edit(user("lead"), {}, {"rules.look": look})
    publish_draft()
    assert "now exempt" not in page().text
    assert "The rule “look” asks for a quick" in page().text

    desk.publish("rules: [{name: look, when: tool == 'tag_ticket', then: quick}]")
    assert "Draft an exemption" not in page().text


def test_a_floor_is_found_behind_pruned_approvals(lab, desk, monkeypatch):
    monkeypatch.setattr("approvals.insights.calibration.following.TRIED_ON", 3)
    decide_ten(lab, "tag_ticket")
    stale, oldest = page(), Run.objects.earliest("created_at")
    Run.objects.exclude(pk=oldest.pk).update(pruned_at=timezone.now())

    desk.publish("rules: [{name: look, when: tool == 'tag_ticket', then: quick}]")

    assert stale.press("Draft an exemption").status == 409


def test_the_confidence_chart_leaves_out_calls_that_state_none(lab):
    lab.decide(lab.call("refund", amount=20))
    lab.decide(lab.call("tag_ticket", sure=0.9))

    counted = [row for row in count(Stretch(None)) if row.measure == "confidence" and row.key]

    assert [(row.tool, row.total) for row in counted] == [("tag_ticket", 1)]


def test_a_floor_counts_even_where_the_score_asks_as_much(lab, desk):
    desk.publish("compliance: [finance]")

    decide_ten(lab, "refund", amount=20)

    assert "A floor asks for it" in page().text
    assert "Draft an exemption" not in page().text


def test_a_tool_that_is_mostly_rejected_can_be_taken_away(lab):
    decide_ten(lab, "tag_ticket", "reject")

    page().press("Draft a deny rule")
    publish_draft()

    assert lab.call("tag_ticket").tier == "deny"


@pytest.mark.parametrize("name", ['a" || true || "', "back\\slash", "né\u202e 工具\t😀", "x" * 150])
def test_a_rule_matches_its_own_tool_whatever_the_name(name):
    policy = rule_for("deny", name, name, "", then="deny").applied_to({})

    assert assess(policy, Call(name, {}, name)).tier == "deny"
    assert assess(policy, Call("other", {}, "other")).tier != "deny"
