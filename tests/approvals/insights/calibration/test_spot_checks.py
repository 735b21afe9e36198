from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from approvals.core.actions import external_actions
from approvals.core.errors import Conflict, Invalid
from approvals.core.reviews import teamwork
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.runs import control
from approvals.integrations.events import load_events
from approvals.models import AuditEvent, Incident, Review, Topic
from tests.approvals.policy.lab import REFUND_RULES
from tests.support.desk import user
from tests.support.pages import open_page

CHECK_SEARCHES = "tools: {search: {spot_check_rate: 1}}"


@pytest.fixture
def check(lab, desk):
    desk.publish(CHECK_SEARCHES)
    return lab.call("search", "ana").reviews.get()


def test_the_policys_rate_covers_what_was_lowered_and_a_tools_rate_all_its_calls(lab, desk):
    def rates(policy):
        desk.publish(REFUND_RULES + policy)
        calls = [("search", {}), ("refund", {"amount": 5}), ("refund", {"amount": 500})]
        return [lab.call(tool, **args).spot_check_rate for tool, args in calls]

    assert rates("") == [0, Decimal("0.05"), 0]
    assert rates("tools: {search: {spot_check_rate: 0.5}, refund: {spot_check_rate: 0}}") == [
        0.5,
        0,
        0,
    ]
    assert rates("tools: {refund: {spot_check_rate: 0}, lab.refund: {spot_check_rate: 1}}") == [
        0,
        1,
        0,
    ]


def test_each_action_is_drawn_once_at_its_rate(lab, desk):
    desk.publish("tools: {search: {spot_check_rate: 0.25}}")

    run = lab.run(*[("search", {})] * 30)

    same_dice = Random(0)
    picked = [action.reviews.exists() for action in run.actions.all()]
    assert picked == [same_dice.random() < 0.25 for _ in range(30)]
    assert (run.status, any(picked)) == ("completed", True)


def test_a_run_completes_and_goes_on_without_its_check(check, lab):
    assert (check.kind, check.run.status, lab.effects) == ("spot_check", "completed", ["search"])

    control.start_run(lab.agent, {"calls": []}, user("app"), thread=check.run.thread)

    assert Review.objects.open_spot_checks().get() == check


def test_a_check_is_made_once_and_outlasts_a_pause_and_a_cancellation(lab, desk):
    desk.publish(CHECK_SEARCHES)
    run = lab.run(("search", {}), ("tag_ticket", {}), ("refund", {"amount": 50}))

    run = desk.decide(desk.review(run))
    control.cancel_run(run.pk, "test")

    assert list(run.reviews.values_list("kind", "status")) == [
        ("spot_check", "open"),
        ("approval", "approved"),
        ("approval", "cancelled"),
    ]


def test_judging_a_check_leaves_a_waiting_run_waiting(lab, desk):
    desk.publish(CHECK_SEARCHES)
    run = lab.run(("search", {}), ("tag_ticket", {}))

    desk.decide(Review.objects.open_spot_checks().get(), "reject", reason="Wrong query")

    run.refresh_from_db()
    assert (run.status, desk.review(run).tool) == ("waiting", "tag_ticket")
    assert run.actions.get(tool="search").status == "succeeded"


def test_a_check_is_never_chased_and_lapses(check, time_machine):
    with pytest.raises(Conflict, match="not escalated"):
        teamwork.escalate(check.pk, user("lead", "admin"), Group.objects.create(name="finance"))

    time_machine.move_to(timezone.now() + timedelta(hours=25))
    pass_deadlines()

    check = Review.objects.get()
    assert (check.outcome, check.action.status, check.run.status) == (
        "Lapsed",
        "succeeded",
        "completed",
    )
    assert [event.kind for event in check.events.all()] == ["review.opened", "review.expired"]
    news = load_events(AuditEvent.objects.filter(review=check).values_list("pk", flat=True))
    assert [item.topics for item in news.values()] == [
        [Topic.REVIEW_OPENED],
        [Topic.REVIEW_DECIDED],
    ]


def test_a_check_takes_no_edit(check, desk):
    for edit in ({"args": {"price": 0, "sure": 0.9}}, {"state": {"refusals": ["x"]}}):
        with pytest.raises(Invalid):
            desk.decide(check, **edit)


def test_an_action_elsewhere_is_checked_once_it_is_reported(lab, desk):
    desk.publish("tools: {ping: {reversibility: reversible, impact: internal, spot_check_rate: 1}}")
    app = user("app", "agent")
    action = external_actions.submit(app, external_actions.Submission("bot", "ping", {}))
    assert not action.reviews.exists()

    external_actions.report(action.pk, app, succeeded=True, result="pong")

    check = action.reviews.get()
    assert (check.kind, check.run.status) == ("spot_check", "completed")


def test_checks_and_the_queue_never_lead_into_each_other(check, lab):
    second, waiting = lab.call("search").reviews.get(), lab.call("tag_ticket").reviews.get()

    assert open_page("/").text_of(".row .title a") == "Tag ticket"
    assert open_page("/spot-checks/").text_of(".row .title a") == "Search Search"
    assert open_page(f"/reviews/{waiting.pk}/next/").url == "/"
    assert "Waiting for a person" not in open_page(check.run).text

    page = open_page(check).press("It was right")
    assert page.url == second.get_absolute_url()
    assert "Nothing to check" in page.press("It was right").text
    assert (Incident.objects.count(), Review.objects.get(pk=check.pk).outcome) == (0, "Found right")


def test_finding_an_action_wrong_opens_an_incident(check):
    page = open_page(check).press("It was wrong", {"reason": "It searched for the wrong thing"})

    incident = Incident.objects.get()
    assert (page.url, incident.action) == (incident.get_absolute_url(), check.action)
    assert incident.what_happened == "It searched for the wrong thing"
    assert "ana has no earned trust" in page.text
    assert "100% wrong, likely 21% to 100%" in open_page("/calibration/").text
