"""Autonomy levels, hysteresis and established patterns, through the real runner and database."""

import pytest

from approvals.core.actions import counting
from approvals.models import Trust
from approvals.policy.document import Policy
from approvals.policy.trust import TrackRecord, autonomy_of
from tests.approvals.policy.lab import Lab
from tests.support.desk import user


@pytest.fixture
def lab(desk):
    return Lab(desk)


def pin(person, level):
    counting.pin(counting.trust_for(user("app", "agent"), person), level, user("admin", "admin"))


@pytest.mark.parametrize(
    ("runs", "approved", "rejected", "level"),
    [
        (4, 20, 0, "supervised"),
        (5, 17, 3, "standard"),
        (5, 16, 3, "supervised"),
        (49, 20, 0, "standard"),
        (50, 18, 2, "autonomous"),
        (50, 17, 2, "standard"),
        (50, 0, 0, "supervised"),
    ],
)
def test_a_level_takes_both_runs_and_an_approval_rate(runs, approved, rejected, level):
    assert autonomy_of(Policy(), TrackRecord(runs, approved, rejected))[0] == level


def test_five_approved_runs_move_the_line_for_that_person_and_account_only(lab):
    for _ in range(4):
        lab.decide(lab.call("refund", "ana", amount=20))
    assert lab.call("tag_ticket", "ana").tier == "quick"

    lab.decide(lab.call("refund", "Ana", amount=20))

    assert lab.call("tag_ticket", "ana").basis == "trust"
    assert lab.call("tag_ticket", "ben").tier == "quick"
    assert lab.call("tag_ticket", "ana", by=user("other-app", "agent")).tier == "quick"
    assert Trust.objects.get(person="ana", account__username="app").approved == 5


def test_a_pinned_level_counts_but_never_spares_a_full_review(lab):
    pin("ana", "autonomous")

    assert lab.call("tag_ticket", "ana", sure=0.62).tier == "auto"
    assert lab.call("search", "ana", price=2, sure=1).tier == "quick"
    assert lab.call("refund", "ana", amount=1).tier == "full"


def test_with_autonomy_off_a_pin_counts_for_nothing(lab, desk):
    desk.publish("autonomy: {enabled: false}")
    pin("ana", "autonomous")

    assert lab.call("tag_ticket", "ana").tier == "quick"


def test_a_tool_that_has_run_alone_asks_again_only_well_above_the_line(lab):
    assert lab.call("search", "ana", price=0.5).tier == "quick"
    lab.call("search", "ana")

    under, at = (lab.call("search", "ana", price=0.5, sure=sure) for sure in (0.72, 0.7))

    assert [(str(a.score), a.tier) for a in (under, at)] == [("0.44", "auto"), ("0.45", "quick")]


def test_hysteresis_stops_short_of_a_full_review(lab):
    pin("ana", "autonomous")
    lab.call("search", "ana")

    under, over = (lab.call("search", "ana", price=2, sure=sure) for sure in (0.8, 0.78))

    assert [(str(a.score), a.tier) for a in (under, over)] == [("0.70", "auto"), ("0.71", "full")]


def test_a_run_on_nobodys_behalf_earns_nothing(lab):
    lab.call("search")
    lab.decide(lab.call("search", price=0.5))

    assert lab.call("search", price=0.5).tier == "quick"


def test_one_approval_establishes_a_low_cost_pattern(lab):
    lab.decide(lab.call("search", "ana", price=0.5))

    assert lab.call("search", "ana", price=0.9).basis == "pattern"
    assert lab.call("search", "ana", price=1).tier == "quick"
    assert lab.call("search", "ana", price=0.5, sure=0.5).tier == "quick"


def test_limited_impact_takes_three_unedited_approvals_in_a_row(lab, desk):
    desk.publish("autonomy: {standard_runs: 20}")
    for edit in (None, None, {"label": "low", "sure": 1}, None, None, None):
        action = lab.call("tag_ticket", "ana")
        assert action.tier == "quick"
        lab.decide(action, args=edit)

    assert lab.call("tag_ticket", "ana").basis == "pattern"


@pytest.mark.parametrize("earned_by", ["running alone", "an approval"])
@pytest.mark.parametrize("reset_by", ["a rejection", "a new version"])
def test_hysteresis_and_patterns_are_reset(lab, desk, earned_by, reset_by):
    if earned_by == "an approval":
        lab.decide(lab.call("search", "ana", price=0.5))
    else:
        lab.call("search", "ana")
    assert lab.call("search", "ana", price=0.5).tier == "auto"

    if reset_by == "a rejection":
        lab.decide(lab.call("refund", "ana", amount=20), "reject")
    else:
        desk.publish("{}")

    assert lab.call("search", "ana", price=0.5).tier == "quick"
