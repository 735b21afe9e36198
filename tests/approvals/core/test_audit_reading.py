"""What an auditor can find in the log, and read from its page and its downloads."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from unittest import mock

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from approvals import audit
from approvals.audit import export
from approvals.core.reviews import lifecycle
from approvals.core.reviews.decisions import withdraw_vote
from approvals.core.reviews.lifecycle import reopen
from approvals.models import Action, AuditEvent, Decision, Review, Run
from approvals.retention.erasing import erase
from tests.approvals.admin.conftest import Visitor
from tests.support.audit_log import download, page, sentences
from tests.support.desk import user
from tests.support.work import TWO_FROM_FINANCE, call, label, refund

ALONE = """
rules:
  - name: small
    when: tool == "label"
    then: auto
    exempt: true
    cap: {per: args.text, total: 9, within: 1d}
"""
SEALED = ["id", "at", "kind", "actor", "run", "action", "review", "data", "digest", "position"]


@pytest.fixture
def finance(desk, waiting):
    desk.publish(TWO_FROM_FINANCE)
    return [user(name, groups=["finance"]) for name in ("ann", "bob", "cyd")]


@pytest.fixture(params=["as now", "as 0.1 sealed it"])
def release(request, monkeypatch):
    if request.param != "as now":
        monkeypatch.setattr(audit, "cost_of", lambda action: {})
        monkeypatch.setattr(lifecycle, "FINDING_EVENTS", {})
    return request.param


def actions_found(words):
    return {row["action"] for row in download(q=words)} - {""}


def edited(desk, review, amount, **more):
    return desk.decide(review, args=review.action.args | {"amount": amount}, **more)


def test_an_action_is_found_by_whatever_identifies_it(desk, waiting, release):
    order = "7d0c6d1e-52f0-4b55-9d6b-1f0f3c9a77aa"
    review = waiting(refund(1450, "Zoë-88", order), on_behalf_of="dana@example.com")
    edited(desk, review, 1200.5)
    desk.decide(waiting(label("14500 labels, at 0.1450 each")))
    its_events = set(AuditEvent.objects.filter(action=review.action).values_list("pk", flat=True))

    for words in [
        *(order, "zoë-88", "ZOË", "refund", "Refund · $1,200.50", "dana@example.com"),
        *(
            "1450",
            "$1,450.00",
            "1,450",
            "1450.0 USD",
            "1200.5",
            "Refund for $1,450.00",
            "#88",
            "caller refund",
            '"Zoë-88",',
        ),
        *(review.pk, review.pk.hex[:8], review.action_id, review.action_id.hex[:8]),
    ]:
        found = {row["id"] for row in download("jsonl", q=words) if row["action"]}
        assert found == its_events, words
    assert max(its_events) in [row["id"] for row in download("jsonl", q=f"#{max(its_events)}")]


@pytest.mark.parametrize("words", ["%", "_x_", "\\", "(", "1" * 40, "$", "\x00", "¥5,000", "٣"])
def test_odd_words_are_only_text(desk, waiting, words):
    waiting(refund())

    assert page(q=f"{words} nowhere").text_of(".empty h2") == "Nothing matches"


def test_a_run_with_a_secret_is_found_by_all_but_the_secret(desk, waiting):
    secret = "tulip-7731"
    arguments = {"account": f"acme, whose password is {secret}", "password": secret}
    review = waiting(call("log_in", **arguments), on_behalf_of="erin")
    desk.decide(review)

    for words in ("acme", "Log in", "log_in", "erin"):
        assert actions_found(words) == {str(review.action_id)}
    assert secret not in f"{page().html}{download()}{download('jsonl')}"
    for right, wrong in [(secret, "tulip-7732"), ("tul", "tum"), ("7731", "7732")]:
        assert page(q=right).text_of("#live") == page(q=wrong).text_of("#live")
    assert "The values of secret arguments are not searched." in page(q=secret).text
    waiting(call("log_in", **arguments), on_behalf_of=f"erin {secret}")
    assert secret not in f"{page().html}{download()}{download('jsonl')}"


def test_each_row_has_the_amount_of_its_moment(desk, waiting, finance, release):
    ann, bob, cyd = finance
    review = waiting(refund(1450))
    desk.decide(review, by=ann)
    edited(desk, review, 1200, by=bob)
    desk.decide(review, by=cyd)

    assert sentences(q=review.pk) == [
        "caller proposed Refund for $1,450.00",
        "A review opened for Refund for $1,450.00",
        "ann voted on an earlier version of Refund for $1,450.00, which no longer counts",
        "bob made an edit, which left Refund for $1,200.00",
        "bob voted to approve Refund for $1,200.00",
        "cyd voted to approve Refund for $1,200.00",
        "bob and cyd approved Refund for $1,200.00",
        "Refund for $1,200.00 started",
        "Refund for $1,200.00 succeeded",
    ]
    record = page(q=review.pk).text_of(".record")
    assert "Proposed $1,450.00 customer_id: C-1 · order_id: O-1 · amount: 1450" in record
    assert "Final $1,200.00" in record
    assert "Approvers bob · cyd" in record
    rows = download(q=review.pk)
    assert {row["approvers"] for row in rows} == {"bob; cyd"}
    assert [row["verdict"] for row in rows if row["actor"] == "ann"] == ["superseded"]
    assert (rows[0]["proposed_amount"], rows[0]["amount"]) == ("1450", "1200")


def test_an_amount_that_can_no_longer_be_known_is_left_empty(desk, waiting, release):
    run = edited(desk, waiting(refund(240)), 180)
    erase([run])
    Run.objects.update(pruned_at=datetime.now(UTC))

    (row,) = (row for row in download() if row["amount"])

    assert row["proposed_amount"] == ("240" if release == "as now" else "")
    assert "pruned runs have been removed" in page(q="O-1").text


def test_a_vote_that_was_withdrawn_or_not_enough_makes_nobody_an_approver(desk, waiting, finance):
    ann, bob, cyd = finance
    review = waiting(refund(1450))
    desk.decide(review, by=ann)
    withdraw_vote(review.pk, ann)
    desk.decide(review, by=bob)
    assert {row["approvers"] for row in download()} == {""}

    desk.decide(review, by=cyd)

    rows = download(q=review.pk)
    assert {row["approvers"] for row in rows} == {"bob; cyd"}
    assert {row["verdict"] for row in rows if row["actor"] == "ann"} == {"withdrawn"}
    listed = Visitor(user("boss", "admin")).open("approvals/decision/").text
    assert "Vote withdrawn ann" in listed


def test_an_approval_that_was_set_aside_names_no_approver(desk, waiting):
    review = waiting(refund())
    with mock.patch.object(desk, "work"):
        desk.decide(review)
    with transaction.atomic():
        reopen(review, "The graph could not take it.")

    assert "An approval of Refund for $240.00 by reviewer was later set aside" in sentences()
    assert {row["approvers"] for row in download()} == {""}


@pytest.mark.parametrize(("verdict", "finding"), [("approve", "right"), ("reject", "wrong")])
def test_a_spot_check_is_a_finding_everywhere(desk, waiting, release, verdict, finding):
    desk.publish(f"{ALONE}\nspot_check_rate: 1")
    desk.start("caller", label(price=3))
    check, checker = Review.objects.open_spot_checks().get(), user("carl")
    desk.decide(check, verdict, by=checker, reason="Looked.")
    if release != "as now":
        with transaction.atomic():
            audit.record("decision.made", check, checker, verdict=verdict, version=1)
    admin = Visitor(user("boss", "admin"))

    said = f"In a spot check afterwards, carl found Label for $3.00 {finding}"
    assert {said, "Label for $3.00 ran alone, and succeeded"} <= set(sentences())
    theirs = download(q="carl spot", area="reviews")
    assert {(r["finding"], r["verdict"], r["approvers"], r["ran_alone"]) for r in theirs} == {
        (finding, "", "", "true")
    }
    assert len(theirs) == (1 if release == "as now" else 2)
    assert download(q=f"carl {verdict}") == []
    events = admin.open("approvals/auditevent/?q=carl").text
    decision = admin.open(f"approvals/decision/{Decision.objects.get().pk}/change/").text
    assert said in events
    assert f"Found {finding} carl" in admin.open(f"approvals/decision/?verdict={finding}").text
    assert "0 decisions" in admin.open(f"approvals/decision/?verdict={verdict}").text
    rows, nobody = page(q="carl").text_of(".rows"), "Approvers None: it ran alone"
    assert nobody in rows
    for text in (rows.replace(nobody, ""), events, decision):
        assert verdict not in text.lower()


def test_any_download_adds_up_to_each_of_its_actions_once(desk, waiting, finance, monkeypatch):
    monkeypatch.setattr(export, "AT_ONCE", 4)
    large, small = waiting(refund(1450)), waiting(refund(240.25))
    desk.decide(large, by=finance[0])
    desk.decide(small, "reject", reason="No.")
    desk.decide(large, by=finance[1])

    for query in ({}, {"area": "reviews"}, {"q": "decision"}):
        assert sum(Decimal(row["amount"] or 0) for row in download(**query)) == Decimal("1690.25")
    paid = [row for row in download("jsonl") if row["outcome"] == "succeeded"]
    assert [(row["amount"], row["approvers"]) for row in paid if row["amount"]] == [
        (1450, ["ann", "bob"])
    ]
    assert list(paid[0])[:11] == list(download()[0])[:11] == [*SEALED, "link"]


@pytest.mark.parametrize(
    ("stored", "columns"),
    [
        ({"currency": "JPY", "rate": "0.0065", "cost": "32.5"}, ["5000", "JPY", "32.5", "USD"]),
        ({"currency": "JPY", "rate": None, "cost": 0}, ["5000", "JPY", "", ""]),
        ({"currency": "", "rate": None, "cost": 0}, ["5000", "", "", ""]),
        ({"amount": None, "cost": 0}, ["", "", "", ""]),
    ],
)
def test_an_amount_is_exported_as_far_as_it_is_known(desk, waiting, stored, columns):
    review = waiting(refund(5000))
    Action.objects.update(**stored)

    row = download(q=review.pk)[0]

    names = ("amount", "currency", "converted_amount", "converted_currency")
    assert [row[name] for name in names] == columns
    assert bool(actions_found("$32.50")) == bool(columns[2])


def test_the_new_columns_hold_no_formula_and_fit_a_cell(desk, waiting):
    review = waiting(label("x" * 200_000), on_behalf_of="=cmd()")

    row = download(q=review.pk)[0]

    assert row["on_behalf_of"] == "'=cmd()"
    assert row["final_arguments"].endswith("(cut here: JSON Lines has the rest)")
    assert len(download("jsonl", q=review.pk)[0]["final_arguments"]["text"]) == 200_000


def test_more_rows_take_no_more_queries(desk, waiting, release):
    admin = Visitor(user("boss", "admin"))

    def queries():
        edited(desk, waiting(refund()), 180)
        with CaptureQueriesContext(connection) as made:
            admin.client.get("/audit.csv").getvalue()
            admin.open("/audit/?q=refund")
            admin.open("approvals/auditevent/")
        return len(made)

    assert queries() == queries() == queries()


def test_days_are_the_viewers(db):
    for hour in (7, 8):
        AuditEvent.objects.create(kind=f"at.{hour}", at=datetime(2020, 3, 2, hour, tzinfo=UTC))
    client = page().client

    def kinds(zone, day, until=None):
        client.cookies["hitl_zone"] = zone
        lines = client.get("/audit.jsonl", {"from": day, "to": until or day}).getvalue()
        return [json.loads(line)["kind"] for line in lines.splitlines()]

    assert kinds("America%2FLos_Angeles", "2020-03-01") == ["at.7"]
    assert kinds("America%2FLos_Angeles", "2020-03-02") == ["at.8"]
    assert kinds("", "2020-03-02") == kinds("../etc", "2020-03-02") == ["at.7", "at.8"]
    assert "at.7" in kinds("Asia%2FTokyo", "0001-01-01", "9999-12-31")


def test_simulated_history_is_marked(desk, waiting):
    review = waiting(refund())
    assert "imulated" not in page().text

    Run.objects.update(simulated=True)

    assert "The demo's history is simulated" in page().text
    assert all(said.endswith("Simulated") for said in sentences(q=review.pk))
    assert {row["simulated"] for row in download() if row["run"]} == {"true"}


def test_a_kind_from_another_release_still_reads(desk, waiting):
    review = waiting(refund())
    with transaction.atomic():
        audit.record("review.sent_abroad", review, user("ann"))
        audit.record("token.issued", actor="{who}")

    assert "ann: review sent abroad, on Refund for $240.00" in sentences()
    assert "{who}: token issued" in sentences()
