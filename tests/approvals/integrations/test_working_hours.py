"""Deadlines in a group's working hours, and reviewers who are away."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from approvals.core.errors import Conflict
from approvals.core.reviews import teamwork
from approvals.core.reviews.permissions import group_named
from approvals.models import User, WorkingHours
from approvals.values.working_hours import FURTHEST, Week, after
from tests.approvals.integrations.conftest import deliver, person
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import PROJECT, label

BERLIN = ZoneInfo("Europe/Berlin")
OFFICE = Week(BERLIN, frozenset(range(5)), time(9), time(17), frozenset([date(2027, 3, 29)]))
NIGHTS = Week(BERLIN, frozenset(range(7)), time(22), time(6))


def berlin(day, hour):
    return datetime(2027, 3, day, hour, tzinfo=BERLIN).astimezone(UTC)


@pytest.mark.parametrize(
    ("start", "hours", "weeks", "end"),
    [
        (berlin(22, 10), 4, [OFFICE], berlin(22, 14)),
        (berlin(22, 5), 8, [OFFICE], berlin(22, 17)),
        (berlin(26, 16), 4, [OFFICE], berlin(30, 12)),  # a weekend, summer time and a holiday
        (berlin(23, 2), 5, [NIGHTS], berlin(23, 23)),
        (berlin(27, 12), 8, [NIGHTS], berlin(28, 23)),  # that night has seven hours
        (berlin(22, 16), 3, [OFFICE, NIGHTS, OFFICE], berlin(23, 0)),
        (berlin(27, 12), 4, [], berlin(27, 16)),
        (berlin(22, 0), 87_000, [OFFICE], berlin(22, 0) + FURTHEST),
    ],
)
def test_only_working_hours_count(start, hours, weeks, end):
    assert after(start, timedelta(hours=hours), weeks) == end


@pytest.fixture
def finance(desk, settings, time_machine):
    settings.HITL_AGENTS = PROJECT
    time_machine.move_to(berlin(19, 16), tick=False)  # a Friday
    group = group_named("finance")
    page = open_page(f"/admin/auth/group/{group.pk}/change/", user("boss", "admin"))

    def set_hours(**typed):
        hours = {"days": range(5), "start": "09:00", "end": "17:00", "zone": "Europe/Berlin"}
        return page.client.post(page.url, hours | typed)

    return set_hours


@pytest.mark.parametrize(
    ("policy", "reminder", "deadline"),
    [
        ("agents: {caller: {groups: [Finance]}}", berlin(23, 12), berlin(25, 16)),
        (
            "rules: [{name: r, when: 'true', then: quick, group: finance}]",
            berlin(23, 12),
            berlin(25, 16),
        ),
        ("agents: {caller: {groups: [finance, always]}}", berlin(19, 20), berlin(20, 16)),
        ("{}", berlin(19, 20), berlin(20, 16)),
    ],
)
def test_a_reviews_times_follow_its_groups_hours(finance, desk, policy, reminder, deadline):
    finance(holidays="2027-03-22,\r\n 2027-12-24 ")
    desk.publish(policy)

    review = desk.review(desk.start("caller", label()))

    assert (review.remind_at, review.expires_at) == (reminder, deadline)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"zone": ""}, "need this too"),
        ({"holidays": "24.12."}, "year-month-day"),
        ({"days": []}, "Tick"),
    ],
)
def test_hours_that_are_not_whole_are_refused(finance, typed, cause):
    assert (cause in finance(**typed).text, WorkingHours.objects.exists()) == (True, False)


def go_away(account, days=3):
    back = timezone.now().date() + timedelta(days=days)
    open_page("/account/", account).press("Save the absence", {"back_on": back.isoformat()})
    return User.objects.get(pk=account.pk)


def test_an_absent_reviewer_is_skipped_until_they_are_back(finance, desk, smtp, later):
    desk.publish("review: {claim_for: 2d, expire_after: 9d, escalate_after: 4d}")
    away, here = person("away"), person("here")
    review = desk.review(desk.start("caller", label()))
    teamwork.claim(review.pk, away)
    away = go_away(away)

    deliver()
    assert [*smtp.take()] == ["here"]
    assert "away" not in open_page(review, here).text_of("#assignee")
    with pytest.raises(Conflict, match="away is away"):
        teamwork.reassign(review.pk, here, away)
    later(hours=5)
    deliver()
    assert smtp.take()["here"]["Subject"].startswith("Still waiting")
    later(days=4)
    deliver()
    assert {*smtp.take()} == {"here", "away"}


def test_admins_hear_when_a_whole_team_is_away(finance, desk, smtp):
    desk.publish("agents: {caller: {groups: [finance]}}")
    go_away(person("member", groups=["finance"]))
    boss = person("boss", "admin")

    desk.start("caller", label())
    deliver()

    assert [*smtp.take()] == ["boss"]
    assert "the 1 waiting review of caller is away" in open_page("/", boss).text
