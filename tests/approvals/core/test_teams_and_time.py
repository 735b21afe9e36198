from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from approvals.core.errors import Conflict, Forbidden
from approvals.core.reviews import outcomes, teamwork
from approvals.models import Review
from hitl_site.worker.loops import sweep
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import TWO_FROM_FINANCE, refund


@pytest.fixture
def later(time_machine):
    def move(*, sweeping=True, **length):
        time_machine.move_to(timezone.now() + timedelta(**length))
        if sweeping:
            sweep()
        return Review.objects.first()

    return move


@pytest.fixture
def finance(desk):
    desk.publish(TWO_FROM_FINANCE)
    return [user(name, groups=["finance"]) for name in ("one", "two", "three")]


def test_two_approvers_must_be_two_people_of_the_group(desk, waiting, finance):
    review = waiting(refund(2000))

    assert desk.decide(review, by=finance[0]).status == "waiting"
    with pytest.raises(Conflict, match="already approved this version"):
        desk.decide(review, by=finance[0])
    with pytest.raises(Forbidden, match="Only members of finance"):
        desk.decide(review, by=user("boss", "admin"))
    assert desk.state(desk.decide(review, by=finance[1]))["result"] == "refunded 2000"


def test_the_agent_gets_the_guidance_of_every_approver_and_of_the_editor(desk, waiting, finance):
    review = waiting(refund(2000))
    desk.decide(review, by=finance[0], reason="About an amount that is gone")
    desk.decide(review, by=finance[1], reason="Less", args=refund(1500)["args"])

    desk.decide(review, by=finance[2], reason="Apologise")

    assert review.reason == "Less\nApologise"


def test_guidance_outlasts_an_edit_that_passes_the_review_to_others(desk, waiting, finance):
    review = waiting(refund(240))
    desk.decide(review, reason="Both orders", args=refund(2000)["args"])

    for approver in finance[:2]:
        desk.decide(review, by=approver)

    assert (review.status, review.reason) == ("approved", "Both orders")


def test_an_edit_voids_the_earlier_vote_and_counts_as_the_editors(desk, waiting, finance):
    review = waiting(refund(2000))
    desk.decide(review, by=finance[0])

    assert desk.decide(review, by=finance[1], args=refund(1500)["args"]).status == "waiting"

    assert review.approvers == [finance[1]]
    assert desk.state(desk.decide(review, by=finance[0]))["result"] == "refunded 1500"


def test_an_edit_into_a_groups_range_hands_the_review_to_that_group(desk, waiting, finance):
    review = waiting(refund(240))

    desk.decide(review, args=refund(2400)["args"])

    assert (review.is_open, review.approvers, review.approvals_needed) == (True, [], 2)


def test_one_rejection_vetoes(desk, waiting, finance):
    review = waiting(refund(2000))
    desk.decide(review, by=finance[0])

    run = desk.decide(review, "reject", by=finance[1], reason="No.")

    assert desk.state(run)["result"] == "refused: No."


def test_the_requester_cannot_approve_where_a_rule_says_so(desk, waiting):
    desk.publish("rules: [{name: four-eyes, when: 'true', then: full, independent: true}]")
    review = waiting(refund(), on_behalf_of=" REVIEWER ")

    with pytest.raises(Forbidden, match="You asked for this run"):
        desk.decide(review)
    assert desk.decide(review, by=user("other")).status == "completed"


def test_a_review_reminds_then_escalates_then_expires_and_the_agent_is_told(desk, waiting, later):
    desk.publish("review: {escalate_to: leads}")
    run = waiting(refund()).run

    assert later(hours=3).reminded_at is None
    assert later(hours=2).reminded_at
    assert later(hours=8).escalated_to.name == "leads"
    assert later(hours=12).status == "expired"

    told = "refused: Nobody decided within 1 day, so the review expired."
    assert desk.state(desk.work(run))["result"] == told


def test_a_deadline_that_has_moved_is_told_in_whole_hours(desk, waiting, later):
    review = waiting(refund())
    review.update(expires_at=review.created_at + timedelta(hours=26, seconds=184))

    assert later(hours=27).reason == "Nobody decided within 26 hours, so the review expired."


@pytest.mark.parametrize(
    ("agent", "input", "status"),
    [
        ("writer", {}, "completed"),
        ("asker", {"args": {}}, "cancelled"),
        ("noter", {}, "cancelled"),
        ("quitter", {}, "cancelled"),
    ],
)
def test_expiry_refuses_a_draft_and_cancels_any_other_pause(
    desk, waiting, later, agent, input, status
):
    run = waiting(input, agent).run

    later(hours=25)

    assert desk.work(run).status == status


def test_a_review_that_cannot_expire_holds_up_no_other(waiting, later, monkeypatch, caplog):
    faulty, sound = waiting(refund()), waiting(refund())
    expire = outcomes.expire
    monkeypatch.setattr(outcomes, "expire", lambda r: 1 / 0 if r == faulty else expire(r))
    later(hours=25, sweeping=False)

    assert sweep() is False

    assert [Review.objects.get(pk=r.pk).status for r in (faulty, sound)] == ["open", "expired"]
    assert f"In review {faulty.pk}" in caplog.text


def test_a_decision_after_the_deadline_is_refused_before_any_sweep(desk, waiting, later):
    review = waiting(refund())
    later(hours=24, seconds=1, sweeping=False)

    with pytest.raises(Conflict, match="past its deadline"):
        desk.decide(review)


def test_an_extension_moves_the_deadline(waiting, later):
    open_page(waiting(refund())).press("Extend", {"by": "1 day"})

    assert later(hours=47).is_open
    assert later(hours=2).status == "expired"


def test_a_claim_holds_against_another_and_lapses(waiting, later):
    review = waiting(refund())
    rival = open_page(review, user("rival"))
    open_page(review).press("Claim")

    assert "reviewer has already claimed this." in rival.press("Claim").text
    assert later(hours=2).assignee is None


def test_a_review_is_reassigned_only_to_someone_who_can_decide_it(waiting, finance):
    page = open_page(waiting(refund(2000)), finance[0])

    assert (
        "outsider cannot decide" in page.press("Reassign", {"assignee": user("outsider").pk}).text
    )
    assert "Claimed by two" in page.press("Reassign", {"assignee": finance[1].pk}).text


def test_escalating_by_hand_is_no_way_round_a_rules_group(waiting, finance):
    review, friend = waiting(refund(2000)), user("friend", groups=["friends"])

    with pytest.raises(Forbidden, match="only an admin"):
        teamwork.escalate(review.pk, finance[0], friend.groups.get())


def test_an_admin_can_escalate_a_review_that_its_group_cannot_take(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)
    review, leads = waiting(refund(2000)), [user(name, groups=["leads"]) for name in "ab"]

    page = open_page(review, user("boss", "admin"))
    page.press("Escalate", {"group": Group.objects.get(name="leads").pk})

    assert [desk.decide(review, by=lead).status for lead in leads] == ["waiting", "completed"]


def test_notes_reach_colleagues_and_not_the_agents_account(waiting):
    review = waiting(refund())

    open_page(review).press("Add the note", {"note": "I rang the customer."})

    assert "I rang the customer." in open_page(review, user("colleague")).text
    assert "I rang" not in open_page(review, user("app", "agent")).text


def test_a_refused_note_is_kept(waiting):
    page = open_page(waiting(refund())).press("Add the note", {"note": "x" * 10_001})

    assert (page.status, len(page.field("note"))) == (422, 10_001)


def test_escalating_before_an_edit_is_no_way_round_the_group_that_the_edit_needs(desk, waiting):
    desk.publish("rules: [{name: large, when: args.amount > 1000, then: full, group: finance}]")
    review, editor = waiting(refund(240)), user("editor", groups=["support"])
    teamwork.escalate(review.pk, editor, Group.objects.get(name="support"))

    run = desk.decide(review, by=editor, args=refund(5_000)["args"])

    assert (run.status, review.status, review.version) == ("waiting", "open", 2)
    with pytest.raises(Forbidden, match="Only members of finance"):
        desk.decide(review, by=editor)
