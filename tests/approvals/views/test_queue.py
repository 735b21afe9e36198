import json
from datetime import timedelta
from urllib.parse import urljoin

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.core.reviews import teamwork
from approvals.models import KillSwitch, Review
from approvals.views import paging
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import TWO_FROM_FINANCE, label, refund


def titles(address):
    return [link.get_text() for link in open_page(address).html.select("[data-open]")]


def picked(*reviews):
    return {"picked": [f"{review.pk}:{review.version}" for review in reviews]}


def test_a_row_says_what_will_happen_why_and_how_long_is_left(waiting):
    waiting(refund(240))

    row = open_page("/").text_of(".row")

    assert "Refund · $240.00 Full Customer id: C-1 · Order id: O-1 · Amount: $240.00" in row
    assert "Costs $240.00 · Cannot be undone" in row
    assert "23 h left" in row


def test_the_nearest_deadline_comes_first(waiting):
    extended, _ = waiting(refund(11)), waiting(refund(22))
    teamwork.extend(extended.pk, user("reviewer"), timedelta(hours=1))

    assert titles("/") == ["Refund · $22.00", "Refund · $11.00"]


def test_each_filter_narrows_the_queue(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)
    waiting(refund(2000, customer_id="Ärger"))
    teamwork.claim(waiting(label()).pk, user("reviewer"))
    waiting({}, "quitter")
    big, quick, handover = "Refund · $2,000.00", "Label", "The customer wants a person."

    expected = {
        "agent=quitter": [handover],
        "tool=refund": [big],
        "tier=+QUICK": [quick],
        "kind=handover": [handover],
        "assignee=reviewer": [quick],
        "assignee=:nobody": [big, handover],
        "assignee=:groups": [quick, handover],
        "q=äRGER+refund": [big],
        "q=%25": [],
        "q=%00": [],
        "tool=gone": [],
        "page=%C2%B2&tier=full": [big, handover],
    }
    assert {query: titles(f"/?{query}") for query in expected} == expected


def test_a_long_queue_is_paged_with_a_fixed_number_of_queries(desk, waiting, monkeypatch):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            open_page("/")
        return len(captured)

    desk.publish(TWO_FROM_FINANCE)
    monkeypatch.setattr(paging, "PAGE_SIZE", 6)
    counts = []
    for _ in range(4):
        waiting(label())
        desk.decide(waiting(refund(2000)), by=user("one", groups=["finance"]))
        counts.append(queries())

    assert len(set(counts[1:])) == 1
    assert len(titles("/?page=2")) == 2


def test_polling_sends_nothing_until_something_changes(waiting):
    poll = open_page("/").html.select_one("[data-poll]")
    headers = {"HX-Request": "true"} | json.loads(poll["hx-headers"])

    assert open_page("/", **headers).status == 204
    waiting(refund())
    changed = open_page("/", **headers)

    assert "Refund" in changed.text
    assert changed.html.title is None
    assert "HX-Request" in changed.response["Vary"]


def test_quick_reviews_are_approved_in_bulk(waiting):
    one, two, left = waiting(label("a")), waiting(label("b")), waiting(label("c"))

    page = open_page("/?tier=quick").press("Approve selected", picked(one, two))

    assert (page.url, page.text_of(".notice")) == ("/?tier=quick", "Approved: 2 reviews.")
    assert Review.objects.open().get() == left


@pytest.mark.parametrize(("input", "agent"), [(refund(5), "caller"), ({}, "noter"), ({}, "writer")])
def test_other_reviews_are_decided_only_from_their_page(waiting, input, agent):
    review = waiting(input, agent)

    page = open_page("/").press("Approve selected", picked(review))

    assert page.status == 403
    assert "This can be decided only from its own page." in page.text
    assert Review.objects.open().exists()


def test_costly_quick_reviews_are_confirmed_with_their_total(desk, waiting):
    cap = "cap: {per: agent, total: 500, within: 1d}"
    desk.publish(f"rules: [{{name: ok, when: tool == 'label', then: quick, exempt: true, {cap}}}]")
    reviews = waiting(label(price=20)), waiting(label(price=25))

    asked = open_page("/").press("Approve selected", picked(*reviews))
    assert Review.objects.open().count() == 2

    assert asked.press("Yes, approve $45.00").url == "/"
    assert not Review.objects.open().exists()


def test_a_bulk_rejection_asks_why_and_reports_what_a_colleague_took(desk, waiting):
    taken, free = waiting(label("a")), waiting(label("b"))
    asked = open_page("/").press("Reject selected", picked(taken, free))
    desk.decide(taken, by=user("early"))

    page = asked.press("Reject", {"reason": "Wrong label."})

    assert "early has already approved this." in page.text
    assert page.field("reason") == "Wrong label."
    assert desk.state(desk.work(free.run))["result"] == "refused: Wrong label."


def test_history_is_searchable_by_text_outcome_and_person(desk, waiting):
    desk.decide(waiting(refund(11)), by=user("one"))
    desk.decide(waiting(refund(22, order_id="O-7")), "reject", by=user("two"), reason="A scam")
    waiting(refund(33))

    assert titles("/history/") == ["Refund · $22.00", "Refund · $11.00"]
    for query in ("q=o-7", "q=SCAM", "status=rejected", "by=two"):
        assert titles(f"/history/?{query}") == ["Refund · $22.00"]


def test_an_admin_stops_all_agents_in_one_click_and_everyone_sees_it(waiting):
    page = open_page("/runs/", user("boss", "admin")).press("Stop all agents")

    assert page.url == "/runs/"
    assert "The kill switch is on for all agents." in open_page("/history/").text
    page.press("Switch off")
    assert not KillSwitch.objects.engaged().exists()


def test_a_clipped_argument_links_to_all_of_it(waiting):
    review = waiting(label("word " * 2_000 + "the end"))

    link = open_page("/").html.select_one(".row a.rest")["href"]

    page = open_page(urljoin("/", link))
    assert "the end" in page.text
    assert page.url.startswith(review.get_absolute_url())


def test_the_link_to_the_rest_works_on_any_page(desk, waiting):
    review = waiting(label("word " * 2_000 + "the end"))
    desk.decide(review)
    page = open_page(f"/incidents/new/action/{review.action_id}/")

    link = page.html.select_one("a.rest")["href"]

    assert "the end" not in page.text
    assert "the end" in open_page(urljoin(page.url, link)).text
