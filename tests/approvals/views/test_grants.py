"""“Approve, and don't ask again”."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.core import kill_switch
from approvals.core.actions import external_actions
from approvals.insights.incidents.log import Findings, open_incident
from approvals.models import Action, AuditEvent, Decision, Grant, Review
from tests.approvals.policy.lab import Lab
from tests.support.desk import user
from tests.support.pages import open_page

ALLOWED = "tools: {refund: {grants: {within: 8h, total: 200, per: args.customer_id}}}\n"
GRANT, HOUR = "Approve this and later", "3600"


@pytest.fixture
def lab(desk):
    desk.publish(ALLOWED)
    return Lab(desk)


def grant(action, total="100", lasting=HOUR):
    page = open_page(action.reviews.get()).press(
        GRANT, {"grant_for": lasting, "grant_total": total}
    )
    return page.press("Yes, approve") if "Yes, approve" in page.text else page


def tiers(lab, *amounts, **more):
    return [lab.call("refund", amount=amount, **more).tier for amount in amounts]


def test_later_calls_run_alone_up_to_the_amount(lab):
    first, waiting = lab.call("refund", amount=30), lab.call("refund", amount=20)

    assert "Approved, with later calls like it" in grant(first, " $100 ").text

    assert tiers(lab, 60, 41, 40, 1) == ["auto", "full", "auto", "full"]
    assert lab.desk.work(waiting.run).status == "waiting"
    assert "2 calls let through, for $100.00 of $100.00" in open_page("/grants/").text
    assert AuditEvent.objects.get(kind="grant.given").actor == "reviewer"
    assert Review.objects.open_spot_checks().get().action.cost == 60


def test_it_covers_only_similar_calls_and_only_for_its_time(lab):
    grant(lab.call("refund", amount=30))

    assert tiers(lab, 5, customer_id="C-2") == ["full"]
    assert tiers(lab, 5, person="ana") == ["full"]
    assert tiers(lab, 5, by=user("other-app", "agent")) == ["full"]
    assert lab.call("tag_ticket").tier == "quick"
    with time_machine.travel(timezone.now() + timedelta(minutes=61)):
        assert tiers(lab, 5) == ["full"]
    assert tiers(lab, 5) == ["auto"]


def test_a_grant_for_a_run_covers_no_other(lab, desk):
    run = lab.run(("refund", {"amount": 30}), ("refund", {"amount": 20}))
    grant(Action.objects.get(run=run), lasting="run")

    assert tiers(lab, 5) == ["full"]
    assert desk.work(run).status == "completed"
    assert lab.effects == ["refund 30", "refund 20"]


@pytest.mark.parametrize(
    ("stricter", "tier"),
    [
        ("rules: [{name: r, when: cost > 40, then: quick}]", "full"),
        ("rules: [{name: r, when: cost > 40, then: full, approvals: 2}]", "full"),
        ("rules: [{name: r, when: cost > 40, then: deny}]", "deny"),
        ("compliance: [finance]", "full"),
    ],
)
def test_it_lifts_no_floor_quorum_or_deny_rule(lab, desk, stricter, tier):
    grant(lab.call("refund", amount=30))
    desk.publish(ALLOWED + stricter)

    action = lab.call("refund", amount=50)

    assert action.tier == tier
    assert all(GRANT not in open_page(review).text for review in action.reviews.all())


def test_it_ends_when_the_policy_no_longer_allows_it(lab, desk):
    action = lab.call("refund", amount=30)
    stale = open_page(lab.call("refund", amount=5).reviews.get())
    grant(action)
    desk.publish("{}")

    assert tiers(lab, 5) == ["full"]
    assert "must be reviewed each time" in stale.press(GRANT, {"grant_total": "10"}).text
    assert Decision.objects.count() == 1


def test_revoking_stops_later_calls_and_those_that_have_not_started(lab, desk):
    grant(lab.call("refund", amount=30))
    switch = kill_switch.engage(admin := user("admin", "admin"))
    held = lab.call("refund", amount=20)

    assert "Revoked by colleague" in open_page("/grants/", user("colleague")).press("Revoke").text
    kill_switch.release(switch, admin)

    assert "was revoked before it ran" in desk.review(desk.work(held.run)).reasons[0]
    assert (tiers(lab, 5), lab.effects) == (["full"], [])
    assert AuditEvent.objects.get(kind="grant.revoked").actor == "colleague"


@pytest.mark.parametrize(
    ("total", "message"),
    [
        ("", "Say how much"),
        ("201", "allows up to $200.00"),
        ("-5", "allows up to $200.00"),
        *((typed, "Write an amount") for typed in ("lots", "€50", "1,5", "9.999", "NaN", "1e99")),
    ],
)
def test_a_bad_amount_approves_nothing_and_stays_in_its_box(lab, total, message):
    page = grant(lab.call("refund", amount=30), total)

    assert message in page.error("grant_total")
    assert (page.field("grant_total"), page.field("grant_for")) == (total, HOUR)
    assert (Decision.objects.count(), Grant.objects.count()) == (0, 0)


def test_a_plain_approval_grants_nothing_whatever_the_boxes_hold(lab):
    page = open_page(lab.call("refund", amount=30).reviews.get())

    page.press("Approve", {"grant_total": "100"}).press("Yes, approve")

    assert (Decision.objects.count(), Grant.objects.count()) == (1, 0)


def test_an_edited_call_grants_nothing(lab):
    page = open_page(lab.call("refund", amount=30).reviews.get())

    refused = page.press(GRANT, {"grant_total": "100", "args.amount": "20"})

    assert "Only an approval without edits" in refused.error("grant")
    assert (refused.field("args.amount"), Decision.objects.count()) == ("20", 0)


def test_the_list_says_whom_a_grant_covers_and_what_the_policy_has_left_of_it(lab, desk):
    grant(lab.call("refund", amount=30, customer_id="Acme"))

    desk.publish(ALLOWED.replace("total: 200", "total: 40"))
    assert (
        "same customer (Acme). 0 calls let through, for $0.00 of $40.00"
        in open_page("/grants/").text
    )

    desk.publish(ALLOWED.replace("8h", "1min"))
    with time_machine.travel(timezone.now() + timedelta(minutes=2)):
        assert "Not allowed by the policy now" in open_page("/grants/").text


def test_it_reaches_no_more_people_than_the_approved_call(desk):
    desk.publish("tools: {mail: {impact: size(args.to), grants: {within: 8h}}}")

    def mail(people):
        call = external_actions.Submission("news", "mail", {"to": ["a@example.com"] * people})
        return external_actions.submit(user("app", "agent"), call)

    grant(mail(6), total="")

    assert [mail(people).tier for people in (6, 7, 2)] == ["auto", "full", "auto"]


def test_an_incident_about_one_of_its_calls_revokes_it(lab):
    grant(lab.call("refund", amount=30))

    open_incident(user("lead", "admin"), Findings("Paid twice"), lab.call("refund", amount=5))

    assert Grant.objects.get().revoked_by == "lead"
    assert tiers(lab, 5) == ["full"]
