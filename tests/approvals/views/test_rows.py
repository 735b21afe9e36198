"""How a review reads in lists, and once it has closed."""

from typing import Annotated, Literal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import Field

from approvals.models import Action, AuditEvent, Review
from approvals.services import kill_switch
from approvals.services.actions import spot_checks
from approvals.services.locks import locked_run
from approvals.services.reviews import outcomes
from approvals.services.reviews.lifecycle import open_review
from approvals.values.wording import labelled
from hitl_site.sdk import guarded
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.project.workbench_graphs import one_step
from tests.support.work import SHIPMENT, call, label, refund


def test_a_row_has_the_tools_labels_and_values_as_people_write_them(desk):
    @guarded(cost="args.amt")
    def pay(
        amt: Annotated[float, Field(title="Sum to pay")],
        why: Literal["wrong_size", "other"],
        weight_kg: float,
        urgent: bool,
        memo: str | None,
    ):
        return "paid"

    desk.start(one_step(lambda _: {"result": pay(1240.0, "wrong_size", 2.0, True, None)}))

    assert open_page("/").text_of(".gist") == (
        "Sum to pay: $1,240.00 · Why: Wrong size · Weight kg: 2 · Urgent: Yes · Memo: Not set"
    )
    page = open_page(Review.objects.get())
    assert (page.text_of("[for='args.amt']"), page.field("args.amt")) == ("Sum to pay", "1240")


def test_lists_and_objects_read_without_json(waiting):
    waiting(call("ship", **SHIPMENT))

    row = open_page("/").text_of(".gist")

    assert "Tags: fragile, heavy · Address: City: Leeds, Floor: Not set" in row


def test_arguments_with_one_label_do_not_hide_each_other():
    schema = {"properties": {"to": {"title": "Account"}, "account": {}}}

    assert labelled({"to": "A", "account": "B"}, schema) == {"to": "A", "account": "B"}


def test_breakpoints_are_told_apart_by_their_state_in_a_fixed_number_of_queries(waiting):
    counts = []
    for note in ("red", "green", "blue"):
        waiting({"notes": [note]}, "noter")
        with CaptureQueriesContext(connection) as captured:
            page = open_page("/")
        counts.append(len(captured))

    assert page.text_of(".gist").startswith("Notes: red, a, b · Limit: 3 Notes: green, a, b")
    assert counts[1] == counts[2]


def test_a_question_says_what_its_run_was_asked(waiting):
    waiting({"args": {}, "messages": [["user", "Where is ORD-7?"]]}, "asker")

    assert open_page("/").text_of(".gist") == "Request: Where is ORD-7?"


def test_a_closed_breakpoint_invites_nothing(desk, waiting):
    desk.decide(review := waiting({}, "noter"))

    assert open_page(review).text_of("#asked") == (
        "The graph stopped here. Its state at the time is below."
    )


def test_an_approval_whose_action_failed_says_so_wherever_it_shows(desk, waiting):
    review = waiting(call("log_in", account="a", password=None))  # the tool raises
    desk.decide(review, args={"account": "b", "password": None})
    later = waiting(call("log_in", account="c", password="secret"))

    for address, place in [("/history/", ".row"), (review, "#facts"), (later, ".items")]:
        assert "Approved with edits but failed" in open_page(address).text_of(f"{place} .error")
    assert "TypeError" in open_page("/history/?status=failed").text_of(".row")
    assert "TypeError" in open_page(review).text_of("#decisions")


def test_an_approval_that_has_not_run_does_not_read_as_done(desk, waiting):
    review = waiting(label())
    open_page(review).press("Approve")
    assert open_page("/history/").text_of(".row .chip") == "Approved and not run yet"

    kill_switch.engage(user("boss", "admin"))
    desk.work(review.run)

    assert open_page("/history/").text_of(".row .chip") == "Approved but held by the kill switch"


@pytest.fixture
def check(desk, waiting):
    desk.publish("tools: {label: {reversibility: reversible}}")
    with locked_run(desk.start("caller", label()).pk) as run:
        action = Action.objects.get()
        return open_review(run, spot_checks.request_for(action), action)


@pytest.mark.parametrize("is_from_an_earlier_release", [False, True])
@pytest.mark.parametrize(
    ("verdict", "status", "finding"),
    [("approve", "approved", "Found right"), ("reject", "rejected", "Found wrong")],
)
def test_a_spot_check_reads_as_a_finding(
    desk, check, verdict, status, finding, is_from_an_earlier_release
):
    stale = open_page(check, user("late"))
    desk.decide(check, verdict, reason="Looked at it.")
    for kind in ("decision.made", f"review.{status}") * is_from_an_earlier_release:
        AuditEvent.objects.create(kind=kind, actor="reviewer", run=check.run, review=check)

    shown = [
        open_page(check.run).text_of(".timeline"),
        open_page(check).text_of("#facts, #decisions"),
        open_page("/history/").text_of(".row"),
        stale.poll().text_of("#news"),
    ]

    assert [finding.split()[1] in text and status not in text.lower() for text in shown] == [
        True
    ] * 4
    assert not open_page(f"/history/?status={status}").html.select(".row")
    assert open_page(f"/history/?status={finding.split()[1]}").html.select(".row")


def test_a_spot_check_lapses_and_does_not_expire(check):
    with locked_run(check.run_id):
        outcomes.expire(check)

    assert "The spot check lapsed" in open_page(check.run).text_of(".timeline")


def test_a_bulk_confirmation_totals_each_currency(desk, waiting):
    reviews = [waiting(label(str(number))) for number in range(6)]
    costs = [(20, "USD"), (5000, "JPY"), (25, "USD"), (7, ""), (8, ""), (None, "")]
    for review, (amount, currency) in zip(reviews, costs, strict=True):
        Action.objects.filter(reviews=review).update(amount=amount, currency=currency)
    Review.objects.update(needs_confirmation=True)

    page = open_page("/").press("Approve selected", {"picked": [f"{r.pk}:1" for r in reviews]})

    assert page.text_of("h1") == "Confirm $45.00 + ¥5,000 + 7 + 8 for 6 actions"
    assert "The cost of 1 action is not stated" in page.text


def test_a_review_opened_from_history_leads_back_and_on_through_it(desk, waiting):
    for amount, verdict in [(11, "approve"), (22, "reject"), (33, "approve")]:
        desk.decide(waiting(refund(amount)), verdict, reason="Checked.")
    waiting(refund(44))

    page = open_page("/history/?status=approved").follow("[data-open]")
    following = page.follow("[data-key=j]")

    assert page.text_of("[data-key=u], [aria-current]") == "History ← History"
    assert following.text_of("h1") == "Refund · $11.00"
    assert following.follow("[data-key=k]").text_of("h1") == "Refund · $33.00"
    for way_out in ("[data-key=u]", "[data-key=j]"):
        assert following.follow(way_out).url == "/history/?status=approved"


def test_runs_and_their_reviews_lead_back_to_where_they_were_opened(waiting):
    review = waiting(label())

    run = open_page("/runs/?status=waiting").follow("[data-open]")

    assert run.follow(".crumbs a").url == "/runs/?status=waiting"
    assert run.follow(".is-review a").follow("[data-key=u]").url == review.run.get_absolute_url()
