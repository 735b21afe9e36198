"""Two people have the same review in front of them."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from approvals.core.reviews import noticing, teamwork
from approvals.models import AuditEvent, Decision, Review
from approvals.views.reviews import bulk
from approvals.views.reviews import page as review_page
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import ESCALATING_TO_FINANCE, TWO_FROM_FINANCE, call, label, refund

COSTLY_BUT_QUICK = """
rules:
  - {name: ok, when: tool == 'label', then: quick, exempt: true,
     cap: {per: agent, total: 500, within: 1d}}
"""


@pytest.fixture
def anna(desk):
    return user("anna", groups=["finance"])


@pytest.fixture
def ben(desk):
    return user("ben", groups=["finance"])


@pytest.fixture
def large(desk, waiting, anna, ben):
    desk.publish(ESCALATING_TO_FINANCE)
    return waiting(refund(2000))


@pytest.fixture(params=["note", "claim"])
def step_in(request, anna):
    """Anna notes or claims a review. Gives what the next person is then told."""

    def act(review):
        if request.param == "claim":
            teamwork.claim(review.pk, anna)
            return "anna has claimed this"
        teamwork.add_note(review.pk, anna, "Do NOT send")
        return "anna left a note: Do NOT send"

    return act


def test_an_open_page_hears_of_each_thing_that_a_colleague_does(desk, large, anna, ben):
    third, finance = user("cleo", groups=["finance"]), Group.objects.get()
    deeds = [
        (lambda: teamwork.claim(large.pk, anna), "#colleagues", "anna has claimed this"),
        (lambda: teamwork.add_note(large.pk, anna, "Wait"), "#colleagues", "left a note: Wait"),
        (lambda: teamwork.reassign(large.pk, anna, third), "#team-state", "cleo has claimed"),
        (lambda: teamwork.escalate(large.pk, anna, finance), "#facts", "Escalated to finance"),
        (lambda: teamwork.extend(large.pk, anna, timedelta(days=3)), "#facts", "3 days left"),
        (lambda: desk.decide(large, by=anna), "#decisions", "Approved by anna"),
        (lambda: desk.decide(large, by=anna, args=refund(1500)["args"]), "#asked", "$1,500.00"),
        (lambda: desk.decide(large, by=third), "#news", "cleo has already approved this."),
    ]
    for deed, place, told in deeds:
        page = open_page(large, ben)
        assert page.poll().status == 204

        deed()

        news = page.poll()
        assert told in news.text_of(place)
        assert not news.html.select("#decision, textarea")  # nothing that is typed in


def test_a_page_says_when_an_escalation_lets_its_reader_decide(large):
    page = open_page(large, user("dora", groups=["leads"]))

    teamwork.escalate(large.pk, user("boss", "admin"), Group.objects.get(name="leads"))

    assert "What you can do here has changed." in page.poll().text


def test_only_the_groups_that_a_person_may_escalate_to_are_offered(desk, large, ben):
    user("dora", groups=["leads"])

    assert open_page(large, ben).text_of("#group option") == "finance"
    assert "leads" in open_page(large, user("boss", "admin")).text_of("#group option")

    desk.publish(TWO_FROM_FINANCE)
    page = open_page(large, ben)

    assert not page.html.select("#escalate")
    assert "only an admin can escalate it" in page.text


def test_an_agents_account_is_never_sent_a_note(waiting, anna):
    review = waiting(label())
    page = open_page(review, user("app", "agent"))

    teamwork.add_note(review.pk, anna, "Between us")

    assert "Between us" not in page.poll().text + page.open(page.url).text


@pytest.mark.parametrize(
    ("input", "agent", "button", "typed"),
    [
        (label(), "caller", "Approve", {"args.text": "calm"}),
        (label(), "caller", "Reject", {"reason": "No."}),
        (label(), "caller", "Send this", {"answer": "Done by hand."}),
        ({"args": {"choices": ["north", "south"]}}, "asker", "South", {}),
        ({}, "noter", "Continue", {}),
    ],
)
def test_a_decision_that_missed_the_news_is_asked_for_once_more(
    waiting, step_in, input, agent, button, typed
):
    review = waiting(input, agent)
    stale = open_page(review)
    told = step_in(review)

    asked = stale.press(button, typed)

    assert (asked.status, Decision.objects.count()) == (409, 0)
    assert told in asked.text_of("#colleagues")
    assert "Nothing was decided." in asked.text_of("#colleagues")
    assert {name: asked.field(name) for name in typed} == typed
    asked.press(button)
    assert not Review.objects.open().exists()


def test_what_the_page_showed_is_not_asked_about(waiting, step_in):
    step_in(review := waiting(label()))
    page = open_page(review)
    teamwork.add_note(review.pk, user("reviewer"), "My own, from another tab")

    page.press("Approve")

    assert not Review.objects.open().exists()


def test_drawing_the_form_again_does_not_count_as_reading(waiting, step_in):
    stale = open_page(review := waiting(label()))
    step_in(review)

    assert stale.press("Preview").press("Approve").status == 409


def test_news_that_arrives_while_an_amount_is_confirmed_stops_it(waiting, step_in):
    confirming = open_page(review := waiting(refund(240))).press("Approve", {"args.amount": "180"})
    told = step_in(review)

    asked = confirming.press("Yes, approve $180.00")

    assert (told in asked.text, Decision.objects.count()) == (True, 0)
    asked.press("Yes, approve $180.00")
    assert Review.objects.get().action.args["amount"] == 180


@pytest.mark.parametrize(
    ("button", "typed", "again"), [("Approve", {}, "Yes"), ("Reject", {"reason": "No."}, "Reject")]
)
def test_a_row_that_missed_the_news_asks_once_more(waiting, step_in, button, typed, again):
    review, queue = waiting(label()), open_page("/")
    step_in(review)

    asked = queue.press(button, typed)

    assert (asked.status, Decision.objects.count()) == (409, 0)
    assert "Since you last looked, anna has" in asked.text
    assert asked.press(again).url == "/"
    assert Decision.objects.get().reason == typed.get("reason", "")


def test_a_bulk_decision_holds_back_only_those_with_news(waiting, step_in):
    noted, _ = waiting(label("a")), waiting(label("b"))
    queue = open_page("/")
    step_in(noted)

    ticks = [box["value"] for box in queue.html.select("[form=bulk]")]
    asked = queue.press("Approve selected", {"picked": ticks})

    assert Review.objects.open().get() == noted
    asked.press("Yes, approve")
    assert not Review.objects.open().exists()


def test_a_note_shows_in_the_row_and_on_the_confirmation(desk, waiting, anna):
    desk.publish(COSTLY_BUT_QUICK)
    review = waiting(label(price=20))
    teamwork.add_note(review.pk, anna, "Do not buy")

    queue = open_page("/")
    confirming = queue.press("Approve")
    teamwork.add_note(review.pk, anna, "I mean it")
    asked = confirming.press("Yes, approve $20.00")

    assert "Do not buy" in queue.text_of(".row")
    assert confirming.text_of(".note") == "anna left a note: Do not buy"
    assert ("I mean it" in asked.text, Decision.objects.count()) == (True, 0)


def test_a_note_masks_secrets_wherever_it_shows(waiting, anna):
    review = waiting(call("log_in", account="a", password="hunter2!"))
    teamwork.add_note(review.pk, anna, "<b>It is hunter2!</b>")

    for page in map(open_page, ["/", review]):
        assert "<b>It is ••••••••</b>" in page.text_of(".note")


@pytest.mark.parametrize(("view", "address"), [(review_page, None), (bulk, "/")])
def test_the_check_and_the_decision_share_one_transaction(waiting, monkeypatch, view, address):
    review, outermost = waiting(label()), []

    def watched(function):
        def run(*args):
            outermost.append(connection.atomic_blocks[0])
            return function(*args)

        return run

    monkeypatch.setattr(noticing, "lock_review", watched(noticing.lock_review))
    monkeypatch.setattr(view, "decide", watched(view.decide))

    open_page(address or review).press("Approve")

    locked_in, decided_in = outermost
    assert locked_in is decided_in


@pytest.mark.parametrize("button", ["Release", "Reassign", "Escalate"])
def test_a_stale_button_leaves_a_newer_claim_alone(large, anna, ben, button):
    stale = open_page(large, ben).press("Claim")
    teamwork.reassign(large.pk, anna, anna)

    page = stale.press(button)

    assert "anna has claimed this now, so nothing was changed." in page.text
    assert Review.objects.get().claimed_by == anna
    page.press("Release")
    assert Review.objects.get().claimed_by is None


def test_releasing_twice_is_recorded_once(large, ben):
    page = open_page(large, ben).press("Claim")

    page.press("Release"), page.press("Release")

    assert AuditEvent.objects.filter(kind="review.unclaimed").count() == 1


def test_a_withdrawn_approval_reads_as_withdrawn_and_no_longer_counts(desk, large, anna, ben):
    desk.decide(large, by=anna)

    page = open_page(large, anna).press("Withdraw my approval")

    assert page.text_of("#decisions").startswith("Withdrawn approval given by anna")
    assert "0 of 2 approvals" in page.text_of("#facts")
    assert page.html.select("#approve:not(.with-edits)")
    story = open_page(large.run).text_of(".timeline")
    assert "Withdrawn approval given by anna" in story
    assert "anna withdrew their approval" in story
    desk.decide(large, "reject", by=ben, reason="No.")
    assert "anna" not in open_page("/history/").text_of(".row")
    assert not open_page("/history/?by=anna").html.select(".row")


def test_an_approval_that_has_taken_effect_cannot_be_withdrawn(desk, large, anna, ben):
    desk.decide(large, by=anna)
    stale = open_page(large, anna)
    desk.decide(large, by=ben)

    page = stale.press("Withdraw my approval")

    assert "ben has already approved this. Nothing was withdrawn." in page.text
    assert not Decision.objects.exclude(withdrawn_at=None).exists()
