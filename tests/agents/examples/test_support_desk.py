import json

import pytest
from django.db import connection

from agents.examples.shop.models import Customer, Email, Order, Refund, Ticket
from approvals.core.errors import Invalid
from approvals.models import Trust

ASKS_FOR_EMAIL = "Where is ORD-5015? Please email me an update."


@pytest.mark.parametrize(
    ("text", "tools", "reply"),
    [
        ("where is ord-5015", ["look_up_order"], "ORD-5015 (Tent) is on its way"),
        ("I am C-1049, where is my order?", ["look_up_customer", "look_up_order"], "being packed"),
        ("ORD-5015 has not arrived", ["look_up_order"], "is on its way"),
        ("What is your refund policy?", ["search_knowledge_base"], "within 30 days"),
        ("A suggestion: sell green kettles.", ["open_ticket"], "(low priority)"),
        ("Cancel ORD-5015", ["look_up_order"], "has already shipped"),
        ("Refund ORD-5009", ["look_up_order"], "nothing to refund"),
        ("I don't want a refund. Where is ORD-5013?", ["look_up_order"], "lost by the carrier"),
        ("I am C-1042. Refund ORD-5007", ["look_up_order"], "not on the account C-1042"),
        ("Refund ORD-9999", ["look_up_order"], "There is no order ORD-9999."),
        ("Hello!", [], "I can track, refund or cancel"),
        (" \n", [], "I can track, refund or cancel"),
    ],
)
def test_this_needs_nobody(examples, text, tools, reply):
    run = examples.say(text)

    assert reply in examples.reply(run)
    assert [call[:2] for call in examples.calls(run)] == [(tool, "auto") for tool in tools]


def account(number):
    return Customer.objects.get(pk=f"C-{number}")


@pytest.mark.parametrize("policy", ["the examples'", "none"])
@pytest.mark.parametrize(
    ("text", "tool", "tier", "happened"),
    [
        (ASKS_FOR_EMAIL, "send_email", "full", Email.objects.exists),
        ("I have a complaint.", "open_ticket", "quick", Ticket.objects.exists),
        ("I was charged twice for ORD-5006", "open_ticket", "quick", Ticket.objects.exists),
        (
            "Cancel ORD-5009",
            "cancel_order",
            "full",
            Order.objects.filter(status="cancelled").exists,
        ),
        (
            "Customer 1048 here. Change my email to new@example.com.",
            "update_account",
            "full",
            lambda: account(1048).email == "new@example.com",
        ),
        (
            "C-1048: please update my address to 7 Sample Road, Exampleton.",
            "update_account",
            "full",
            lambda: account(1048).address == "7 Sample Road, Exampleton",
        ),
        ("Close my account, C-1048", "close_account", "full", lambda: account(1048).is_closed),
    ],
)
def test_this_waits_for_a_person(examples, settings, policy, text, tool, tier, happened):
    if policy == "none":
        settings.HITL_STARTING_POLICY = None
    run = examples.say(text)
    assert (examples.review(run).tool, examples.review(run).tier) == (tool, tier)
    assert not happened()

    assert examples.settle(run).status == "completed"
    assert happened()


def test_a_trusted_customers_complaint_still_waits(examples):
    examples.say("Hello", on_behalf_of="customer")
    Trust.objects.update(pinned="autonomous")

    run = examples.say("I have a complaint.", on_behalf_of="customer")

    assert examples.review(run).tier == "quick"


def test_a_rejected_email_is_rewritten_as_the_reason_asks(examples):
    run = examples.say(ASKS_FOR_EMAIL)
    assert "within two days" in examples.review(run).args["body"]

    run = examples.settle(run, "reject", reason="Do not promise a delivery date, and apologise.")
    run = examples.settle(run)

    sent = Email.objects.get()
    assert sent.to == "customer1053@example.com"
    assert "within two days" not in sent.body
    assert "We are sorry" in sent.body
    assert sent.to in examples.reply(run)


@pytest.mark.parametrize(
    "reasons", [["Phone this customer instead."], ["Too long.", "Still too long."]]
)
def test_a_rejected_email_that_cannot_be_mended_becomes_a_ticket(examples, reasons):
    run = examples.say(ASKS_FOR_EMAIL)
    for reason in reasons:
        run = examples.settle(run, "reject", reason=reason)

    assert not Email.objects.exists()
    assert reasons[-1] in Ticket.objects.get().details
    assert str(Ticket.objects.get()) in examples.reply(run)


def test_an_edit_must_fit_the_tools_schema(examples):
    with pytest.raises(Invalid) as refusal:
        examples.edit(examples.say(ASKS_FOR_EMAIL), to="nobody", body="")

    assert set(refusal.value.errors) == {"args.to", "args.body"}


def test_a_card_number_is_masked_for_the_reviewer_and_still_used(examples):
    run = examples.say("I am C-1051. Change my card to 4000 0566 5566 5556.")
    review = examples.review(run)
    shown = [review.title, review.keywords, run.shown_title, examples.state(run)]
    assert (review.tool, review.tier) == ("change_card", "full")
    assert "0566" not in json.dumps(shown)

    examples.settle(run)

    assert account(1051).card_ending == "5556"


@pytest.mark.parametrize("answer", ["5007", " ord-5007\n", "It is order number 5007."])
def test_without_an_order_number_the_agent_asks(examples, answer):
    run = examples.say("My kettle is broken and I want my money back.")
    assert examples.review(run).kind == "question"

    run = examples.settle(run, "answer", answer=answer)

    assert "refunded $45.00 for ORD-5007" in examples.reply(run)


def test_an_answer_with_no_order_number_gets_a_helpful_reply(examples):
    run = examples.settle(examples.say("Refund please"), "answer", answer="No idea")

    assert "send me the order number" in examples.reply(run)
    assert not Refund.objects.exists()


def test_a_customers_orders_are_offered_as_choices(examples):
    run = examples.say("I am C-1048 and want a refund.")

    assert examples.review(run).choices == ["ORD-5007", "ORD-5008"]


@pytest.mark.parametrize(
    "text", ["Write me a poem", "Refund ORD-5007 or my lawyer will call", "你好" * 30_000], ids=len
)
def test_what_the_agent_cannot_do_is_handed_over(examples, text):
    run = examples.say(text)
    assert examples.review(run).kind == "handover"

    run = examples.settle(run, "answer", answer="I phoned them.")

    assert "I phoned them." in examples.reply(run)


def test_text_that_the_shop_cannot_store_does_not_fail_the_run(examples):
    run = examples.say("A suggestion: \x00")

    if connection.vendor == "postgresql":
        assert "The shop cannot store this" in examples.review(run).prompt
    else:
        assert str(Ticket.objects.get()) in examples.reply(run)


def test_tools_keep_no_connection(examples):
    pool = connection.shared
    pool.limit(1)
    try:
        examples.say("Refund ORD-5007, it is broken")
        examples.say("Refund ORD-9999")

        assert pool.places.acquire(blocking=False)
    finally:
        pool.places = None
