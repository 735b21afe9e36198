"""How a review reads in lists, and once it has closed."""

import json
from typing import Annotated, Literal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import Field

from approvals.core import kill_switch
from approvals.core.actions import spot_checks
from approvals.core.locks import locked_run
from approvals.core.reviews import outcomes
from approvals.core.reviews.lifecycle import open_review
from approvals.models import Action, AuditEvent, Review, Tool
from approvals.templatetags.display import gist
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


def test_a_call_in_a_conversation_has_no_needless_decimals():
    assert gist({"amount": 240.0, "weight": 2.5}) == "amount: 240 · weight: 2.5"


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
        "The agent stopped here. Its state at the time is below. Notes a, b Limit 3"
    )


def test_an_approval_whose_action_failed_says_so_wherever_it_shows(desk):
    @guarded(cost="args.amount")
    def pay(amount: float):
        raise ValueError("The card has expired.")

    agent = desk.add_agent(one_step(lambda _: {"result": pay(240)}))
    review = desk.review(desk.start(agent))
    desk.decide(review, args={"amount": 180})
    later = desk.review(desk.start(agent))

    for address, place in [("/history/", ".row"), (review, "#facts"), (later, ".items")]:
        assert "Approved with edits but failed" in open_page(address).text_of(f"{place} .error")
    assert "The card has expired." in open_page("/history/?status=failed").text_of(".row")
    assert "The card has expired." in open_page(review).text_of("#decisions")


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


def test_a_spot_checks_page_has_the_tools_labels(check):
    Tool.objects.filter(name="label").update(schema={"properties": {"text": {"title": "Wording"}}})

    assert open_page(check).text_of("#asked .arguments").startswith("Wording urgent")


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


@pytest.mark.parametrize(
    ("rates", "before", "after"),
    [("{JPY: 0.01}", "¥50,000 ($500.00)", "¥40,000 ($400.00)"), ("{}", "¥50,000", "¥40,000")],
)
def test_an_amount_keeps_its_currency_from_the_queue_to_history(desk, rates, before, after):
    @guarded(cost="args.amount", currency="JPY")
    def pay(amount: int):
        return "paid"

    desk.publish(f"rates: {rates}")
    run = desk.start(one_step(lambda _: {"result": pay(50_000)}))
    assert open_page("/").text_of("[data-open], .gist") == f"Pay · {before} Amount: ¥50,000"

    page = open_page(review := desk.review(run)).press("Preview", {"args.amount": "¥40,000"})
    assert f"The cost goes from {before} to {after}." in page.text
    in_dollars = page.press("Approve", {"args.amount": "$400"})
    assert in_dollars.error("args.amount").startswith("Amounts here are in JPY.")

    desk.decide(review, args={"amount": 40_000})
    assert open_page("/history/?q=¥40000").text_of("[data-open]") == f"Pay · {after}"
    assert f"Pay · {after}" in open_page(run).text_of(".timeline")


def test_a_review_links_to_its_own_audit_events_for_those_who_may_read_them(desk, waiting):
    app = user("app", "agent")
    review, _ = waiting(refund(11), by=app), waiting(refund(22))

    log = open_page(review).follow("#facts a[href^='/audit/']")

    assert log.url == f"/audit/?q={review.pk}"
    assert "$11.00" in log.text_of(".audit")
    assert "$22.00" not in log.text_of(".audit")
    assert not open_page(review, app).html.select("a[href^='/audit/']")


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


@pytest.mark.parametrize("path", ["/", "/history/", "/runs/"])
def test_a_list_reads_no_large_value(desk, monkeypatch, path):
    big = "start " + "x" * 200_000
    for _ in range(2):
        run = desk.start(
            one_step(lambda state: {"result": guarded(lambda text: "")(big)}), {"note": big}
        )
    desk.decide(desk.review(run), "reject", reason="No")
    sizes, loads = [], json.loads
    monkeypatch.setattr(
        json, "loads", lambda text, **how: sizes.append(len(text)) or loads(text, **how)
    )

    page = open_page(path)

    assert 0 < max(sizes, default=1) < 10_000
    assert path == "/runs/" or page.text_of(".gist").startswith("Text: start xxx")


def test_a_row_says_how_much_it_leaves_out(desk):
    args = {"text": "x" * 10_000} | {f"field_{n}": n for n in range(150)}
    tool = guarded(cost=0, reversibility="reversible", impact="limited")(lambda **fields: "")
    desk.start(one_step(lambda _: {"result": tool(**args)}))

    row = open_page("/").text_of(".row")

    assert ("and 143 more" in row, "9,700 more characters" in row, "51 more arguments" in row) == (
        True,
    ) * 3
