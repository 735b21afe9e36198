import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.models import KillSwitch, Review
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import TWO_FROM_FINANCE, label, refund


@pytest.fixture
def finance(desk):
    desk.publish(TWO_FROM_FINANCE)
    return [user(name, groups=["finance"]) for name in ("one", "two", "three")]


def test_a_review_is_not_reassigned_to_someone_who_has_approved_it(desk, waiting, finance):
    review, (one, two, _) = waiting(refund(2000)), finance
    stale = open_page(review, two)
    desk.decide(review, by=one)

    page = stale.press("Reassign", {"assignee": one.pk})

    assert "one has already approved this version. It needs someone else." in page.text
    assert Review.objects.get().assignee is None


def test_only_colleagues_who_can_vote_are_offered(desk, waiting, finance):
    review, (one, two, _) = waiting(refund(2000)), finance
    user("outsider")
    desk.decide(review, by=one)

    assert open_page(review, two).text_of("[name=assignee] option") == "three"


def test_more_colleagues_take_no_more_queries(desk, waiting, finance):
    review, counts = waiting(refund(2000)), []
    desk.decide(review, by=finance[0])

    for name in ("four", "five", "six"):
        user(name, groups=["finance"])
        with CaptureQueriesContext(connection) as captured:
            open_page(review, finance[1])
        counts.append(len(captured))

    assert counts[1] == counts[2]


def test_whoever_has_approved_cannot_claim(desk, waiting, finance):
    review = waiting(refund(2000))
    stale = open_page(review, finance[0])
    desk.decide(review, by=finance[0])

    page = stale.press("Claim")

    assert "You have already approved this version. It needs someone else." in page.text
    assert not page.html.select("[value=claim]")


def test_a_note_typed_before_claiming_is_added_without_javascript(waiting):
    address = f"{waiting(label()).get_absolute_url()}?tier=quick"

    page = open_page(address).press("Claim", {"note": "Mine."}).press("Extend")
    page = page.press("Add the note")

    assert (page.status, page.url, page.text_of("#team .text")) == (200, address, "Mine.")


def test_the_kill_switch_leads_back_from_a_page_that_only_a_form_opens(waiting):
    review = waiting(label())

    def team_page():
        return open_page(review, user("boss", "admin")).press("Extend", {"note": "Wait."})

    stopped = team_page().press("Stop all agents")
    assert (stopped.status, stopped.url) == (200, review.get_absolute_url())

    assert team_page().press("Switch off").url == review.get_absolute_url()
    assert not KillSwitch.objects.engaged().exists()
