from decimal import Decimal

import pytest

from agents.examples.shop.models import Refund, Ticket
from agents.examples.support_desk.tools import issue_refund
from approvals.core.errors import Invalid
from tests.support.desk import user


def refunds():
    return list(Refund.objects.order_by("pk").values_list("order_id", "amount"))


@pytest.mark.parametrize(
    ("text", "order", "amount", "reason"),
    [
        ("The kettle in ORD-5007 is defective. Please refund it.", "ORD-5007", "45", "defective"),
        ("order 5010 doesn\u2019t fit, MONEY BACK please", "ORD-5010", "99", "wrong_size"),
        ("It didn't work so refund ORD-5007", "ORD-5007", "45", "defective"),
        ("Refund #5013,\r\nit never arrived", "ORD-5013", "72.50", "not_delivered"),
        ("I paid $310 for ORD-5008. It is damaged: refund $100", "ORD-5008", "100", "defective"),
    ],
)
def test_a_routine_refund_runs_alone(examples, text, order, amount, reason):
    run = examples.say(text)

    assert f"refunded ${Decimal(amount):.2f} for {order}" in examples.reply(run)
    assert examples.calls(run) == [
        ("look_up_order", "auto", "succeeded"),
        ("issue_refund", "auto", "succeeded"),
    ]
    assert refunds() == [(order, Decimal(amount))]
    assert Refund.objects.get().reason == reason


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("ORD-5007 is not defective, but I would like a refund.", "other"),
        ("Refund ORD-5007. It isn't really broken, I just changed my mind.", "changed_mind"),
        ("The kettle is non-defective. Refund ORD-5007.", "other"),
        ("I don't think it is really defective but refund ORD-5007", "other"),
        ("ORD-5008 is damaged, refund $100.01", "defective"),
    ],
)
def test_any_other_refund_waits(examples, text, reason):
    review = examples.review(examples.say(text))

    assert (review.tool, review.tier, review.args["reason"]) == ("issue_refund", "full", reason)
    assert refunds() == []


def test_an_edited_refund_is_paid_and_reported_as_edited(examples):
    run = examples.say("ORD-5001 is cracked. Please refund the $240.")
    assert examples.review(run).args["amount"] == 240

    run = examples.edit(run, amount=120.5)

    assert refunds() == [("ORD-5001", Decimal("120.50"))]
    assert "$120.50" in examples.reply(run)
    assert "240" not in examples.reply(run)


def test_a_customer_gets_200_dollars_without_a_review(examples):
    runs = [examples.say(f"Refund ORD-{order}, wrong size") for order in (5010, 5011, 5012)]
    other_customer = examples.say("Refund ORD-5004, wrong size")

    assert [run.status for run in runs] == ["completed", "completed", "waiting"]
    assert "$198.00 of $200.00" in " ".join(examples.review(runs[2]).reasons)
    assert other_customer.status == "completed"


def test_a_refund_over_1000_dollars_needs_two_people_from_finance(examples):
    first, second = (user(name, groups=["finance"]) for name in ("first", "second"))
    run = examples.say("The laptop, ORD-5014, is faulty. Refund $1,000.01")

    run = examples.settle(run, by=first)
    assert (run.status, refunds()) == ("waiting", [])

    examples.settle(run, by=second)
    assert refunds() == [("ORD-5014", Decimal("1000.01"))]


def test_the_agent_offers_no_more_than_is_left_of_the_order(examples):
    examples.say("ORD-5007 is broken, refund $30")
    second = examples.say("ORD-5007 is broken, refund $500")
    third = examples.say("ORD-5007 is broken, refund it")

    assert refunds() == [("ORD-5007", 30), ("ORD-5007", 15)]
    assert "all that was left" in examples.reply(second)
    assert examples.reply(third) == "ORD-5007 has already been refunded in full."


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"amount": 240.01}, "$240.01 is more than the $240.00 left of ORD-5001."),
        ({"customer_id": "C-1043"}, "ORD-5001 does not belong to C-1043."),
    ],
)
def test_the_shop_refuses_an_edit_that_does_not_fit_the_order(examples, change, cause):
    run = examples.edit(examples.say("Refund ORD-5001"), **change)

    assert refunds() == []
    assert examples.review(run).kind == "handover"
    assert cause in examples.review(run).prompt


def test_an_edit_to_part_of_a_cent_never_reaches_the_shop(examples):
    with pytest.raises(Invalid, match="USD has 2 decimal places"):
        examples.edit(examples.say("Refund ORD-5001"), amount=10.005)

    assert refunds() == []


def test_a_refund_retried_with_its_key_is_paid_once(examples):
    pay = issue_refund.func.__wrapped__

    first, again = (pay(" c-1048", "ord-5007 ", 45, "defective", "one-key") for _ in range(2))

    assert first == again
    assert refunds() == [("ORD-5007", 45)]


def test_a_rejected_refund_becomes_a_ticket(examples):
    run = examples.settle(examples.say("Refund ORD-5008"), "reject", reason="Ask for a photo.")

    assert refunds() == []
    assert "Ask for a photo." in Ticket.objects.get(customer="C-1048").details
    assert str(Ticket.objects.get()) in examples.reply(run)


def test_an_answer_in_place_of_the_refund_is_not_reported_as_a_refund(examples):
    run = examples.settle(examples.say("Refund ORD-5008"), "answer", answer="A new one is coming.")

    assert examples.reply(run) == "A supervisor says: A new one is coming."
    assert refunds() == []


@pytest.mark.parametrize(
    "wanted", ["$12,50", "half", "$10 or $20", "$0", "$-5", "€20", "ten dollars"]
)
def test_an_unclear_amount_is_asked_about(examples, wanted):
    run = examples.say(f"ORD-5007 is broken. I want a refund of {wanted}")
    assert "How many dollars" in examples.review(run).prompt

    examples.settle(run, "answer", answer=" $12.50 ")

    assert refunds() == [("ORD-5007", Decimal("12.50"))]


def test_a_supervisor_is_asked_when_the_carrier_and_the_customer_disagree(examples):
    run = examples.say("ORD-5007 never arrived. Refund it.")
    assert examples.review(run).choices == ["Refund it", "Ask the carrier first"]

    run = examples.settle(run, "answer", answer="Ask the carrier first")

    assert str(Ticket.objects.get()) in examples.reply(run)
    assert refunds() == []


def test_a_conversation_goes_on_without_repeating_its_refund(examples):
    run = examples.say("My kettle is broken.")
    run = examples.say("Yes, refund $10 of ORD-5007.", thread=run.thread)
    run = examples.say("Where is ORD-5007?", thread=run.thread)

    assert refunds() == [("ORD-5007", 10)]
    assert "has been delivered" in examples.reply(run)
