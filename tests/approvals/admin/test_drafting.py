"""Draft, diff, publish and roll back, alone and beside a colleague."""

from decimal import Decimal

import pytest

from approvals.core import catalog, publishing
from approvals.core.drafts import current_draft
from approvals.core.policies import active_policy, active_version
from approvals.insights.incidents.log import Findings, open_incident
from approvals.models import AuditEvent, PolicyVersion
from approvals.policy.facts import Declaration
from approvals.policy.policy_file import load_policy
from tests.approvals.policy.lab import Lab

AUTO, FULL = "thresholds.auto_below", "thresholds.full_above"
UNCAPPED = "rules: [{name: lookups, when: tool == 'search', then: auto, exempt: true}]"


def imported(text):
    publishing.publish(load_policy(text), "command line")


def test_an_edit_changes_nothing_until_it_is_published(first, second):
    page = first.set(AUTO, " 0.40 ")

    assert "Run alone below 0.3 0.4 admin-a" in page.text
    assert active_policy().thresholds.auto_below == Decimal("0.3")
    second.publish(comment="Fewer quick reviews")

    assert active_policy() == load_policy("thresholds: {auto_below: 0.4}")
    version = second.open("approvals/policyversion/2/change/").text
    assert "Published by admin-b" in version
    assert "Fewer quick reviews" in version
    assert "Run alone below 0.3 0.4 admin-a" in version
    events = AuditEvent.objects.filter(kind__regex="^(draft|policy)").values_list("kind", "actor")
    assert list(events)[1:] == [("draft.edited", "admin-a"), ("policy.published", "admin-b")]
    assert not current_draft().changes


def test_saving_the_settings_untouched_changes_nothing(first):
    imported("{compliance: [gdpr, finance], review: {escalate_to: leads, remind_after: 90m}}")

    assert "The draft has no changes" in first.open("policy/settings/").send().text


def test_every_kind_of_setting_can_be_changed(first):
    typed = {
        "session_spend_cap": "$1,200.50",
        "compliance": ["finance", "gdpr"],
        "review.expire_after": "2 D",
        "review.escalate_to": "leads",
        "autonomy.enabled": [],
        "formula.kind": "weighted",
    }

    assert "The group leads has no reviewers" in first.open("policy/settings/").send(typed).text
    first.publish()

    assert active_policy() == load_policy("""
        session_spend_cap: 1200.5
        compliance: [finance, gdpr]
        review: {expire_after: 48h, escalate_to: leads}
        autonomy: {enabled: false}
        formula: {kind: weighted}""")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("0.9", "crossed: “Run alone below” (0.9) is above “Full review above” (0.7)"),
        ("0,4", "Run alone below: '0,4' is not a number"),
        ("40", "Must be 1 or less"),
        ("", "This field is required"),
    ],
)
def test_a_bad_setting_is_explained_and_what_was_typed_stays(first, value, message):
    page = first.open("policy/settings/").send({AUTO: value, "confirm_from": "77"})

    assert message in page.text
    assert (page.values[AUTO], page.values["confirm_from"]) == ([value], ["77"])
    assert not current_draft().changes


def test_edits_to_different_settings_merge(first, second):
    stale = first.open("policy/settings/")
    second.set(FULL, "0.8")

    stale.send({AUTO: "0.2"})

    assert [current_draft().entries[key] for key in (AUTO, FULL)] == [0.2, 0.8]


def test_the_second_to_change_a_setting_is_told_and_can_then_replace_it(first, second):
    stale = first.open("policy/settings/")
    second.open("policy/settings/").send({AUTO: "0.1", FULL: "0.8"})

    told = stale.send({AUTO: "0.2", "confirm_from": "77"})

    assert "admin-b set “Run alone below” to 0.1" in told.text
    assert current_draft().entries[AUTO] == 0.1
    told.send()
    assert [current_draft().entries[key] for key in (AUTO, FULL, "confirm_from")] == [0.2, 0.8, 77]


def test_a_setting_published_while_the_form_was_open_is_not_silently_replaced(first):
    stale = first.open("policy/settings/")
    imported("thresholds: {auto_below: 0.1}")

    assert "command line set “Run alone below” to 0.1" in stale.send({AUTO: "0.2"}).text


@pytest.mark.parametrize("button", [{}, {"discard": "", "sure": "1"}])
def test_nobody_publishes_or_discards_a_change_they_have_not_seen(first, second, button):
    stale = first.set(AUTO, "0.2")
    second.set(FULL, "0.9")

    page = stale.send(button, comment="Typed with care")

    assert "Nothing was done" in page.text
    assert "Full review above 0.7 0.9 admin-b" in page.text
    assert page.values["comment"] == ["Typed with care"]
    assert (active_version().number, len(current_draft().changes)) == (1, 2)


def test_one_change_or_the_whole_draft_can_be_dropped(first):
    page = first.open("policy/settings/").send({AUTO: "0.2", FULL: "0.9"}).send(discard=AUTO)
    assert list(current_draft().changes) == [FULL]

    asked = page.send(discard="")
    assert "Discard 1 change?" in asked.text
    assert list(current_draft().changes) == [FULL]
    asked.send(discard="")

    assert not current_draft().changes
    assert AuditEvent.objects.last().data == {"changes": {FULL: 0.9}}


def test_the_draft_warns_where_it_would_replace_a_later_import(first):
    first.set(AUTO, "0.2")
    imported("thresholds: {auto_below: 0.1}")

    text = first.open("policy/draft/").text

    assert "Run alone below: it became 0.1 in a version published after admin-a's edit" in text


def test_a_draft_that_no_longer_fits_cannot_be_published_but_can_be_edited(first):
    first.set(AUTO, "0.6")
    imported("thresholds: {full_above: 0.5}")

    assert "thresholds are crossed" in first.publish().text
    assert "The draft has a problem" in first.open("policy/try/").send(tool="a").text
    first.set("confirm_from", "20")
    first.set(FULL, "0.7")
    first.publish()

    assert active_policy() == load_policy("{thresholds: {auto_below: 0.6}, confirm_from: 20}")


def test_a_rollback_publishes_the_earlier_version_again(first):
    imported("confirm_from: 99")
    assert "roll-back-from" not in first.open("approvals/policyversion/").html
    assert "/1/roll-back-from/2/" in first.open("approvals/policyversion/1/change/").html

    first.post("approvals/policyversion/1/roll-back-from/2/")

    assert [v.policy.confirm_from for v in PolicyVersion.objects.all()] == [10, 99, 10]
    assert active_version().published_by == "admin-a"


def test_an_earlier_version_shows_what_rolling_back_to_it_would_change(first):
    imported("confirm_from: 98")
    imported("{confirm_from: 99, session_spend_cap: 7}")

    undone, _, published = first.open("approvals/policyversion/2/change/").text.partition(
        "Roll back"
    )

    assert "Confirm twice from 99 98" in undone
    assert "Session spend cap 7 5" in undone
    assert "Confirm twice from 10 98" in published


def test_an_incident_that_passes_today_too_does_not_hold_up_a_rollback(desk, first):
    open_incident(first.user, Findings("Wrong query"), Lab(desk).call("search"))
    imported("confirm_from: 99")

    assert "Like the policy in force" in first.open("approvals/policyversion/1/change/").text
    assert "Rolled back" in first.post("approvals/policyversion/1/roll-back-from/2/").text


def test_a_rollback_from_a_stale_page_is_refused(first):
    imported("confirm_from: 98")
    imported("confirm_from: 99")

    page = first.post("approvals/policyversion/1/roll-back-from/2/")

    assert "Version 3 was published by command line in the meantime" in page.text
    assert active_version().number == 3


def test_a_rollback_to_an_exemption_that_now_covers_money_is_refused(first):
    imported(UNCAPPED)
    imported("{}")
    catalog.note_tool("shop", "search", Declaration(cost=2), None)

    assert "needs a cap" in first.post("approvals/policyversion/2/roll-back-from/3/").text
    assert active_version().number == 3
