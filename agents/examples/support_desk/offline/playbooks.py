"""How the offline model handles each kind of request but refunds. Each returns the reply."""

from agents.examples.support_desk.offline import reading
from agents.examples.support_desk.offline.case import Case
from agents.examples.support_desk.offline.emails import PROMISE
from agents.examples.support_desk.offline.finding import NeedsCustomer, the_customer, the_order

_STATUS = {
    "processing": "is being packed.",
    "shipped": f"is on its way. {PROMISE}",
    "delivered": "has been delivered.",
    "lost": "was lost by the carrier. You can ask for a refund.",
    "cancelled": "has been cancelled.",
}


def order_status(case: Case) -> str:
    order = the_order(case)
    return f"Your order {order['order_id']} ({order['item']}) {_STATUS[order['status']]}"


def cancel(case: Case) -> str:
    order = the_order(case)
    order_id = order["order_id"]
    if order["status"] == "cancelled":
        return f"{order_id} is already cancelled."
    if order["status"] != "processing":
        return f"{order_id} has already shipped, so I cannot cancel it. You can ask for a refund."
    done = case.call("cancel_order", customer_id=order["customer_id"], order_id=order_id)
    return f"I have cancelled {done['order_id']}. You will not be charged."


def change_account(case: Case) -> str:
    card, email, address = (
        next(filter(None, map(find, case.unsettled)), None)
        for find in (reading.card_number, reading.email_address, reading.street_address)
    )
    if not (card or email or address):
        raise NeedsCustomer("What is the new email address, delivery address or card number?")
    customer_id, replies = the_customer(case)["customer_id"], []
    if card:
        done = case.call("change_card", customer_id=customer_id, card_number=card)
        replies.append(f"Your card is now the one ending in {done['card_ending']}.")
    if email or address:
        done = case.call("update_account", customer_id=customer_id, email=email, address=address)
        replies.append(f"We now have you at {done['email']} and {done['address']}.")
    return " ".join(replies)


def close_account(case: Case) -> str:
    done = case.call("close_account", customer_id=the_customer(case)["customer_id"])
    return f"I have closed the account {done['customer_id']}."


def complaint(case: Case) -> str:
    urgent = reading.says(case.quote(), "urgent|twice|double|overcharg|fraud|unsafe|danger")
    return _ticket(case, "Complaint", "high" if urgent else "normal")


def suggestion(case: Case) -> str:
    return _ticket(case, "Feedback", "low")


def _ticket(case: Case, kind: str, priority: str) -> str:
    if case.last_named(reading.order_ids) or case.last_named(reading.customer_ids):
        the_customer(case)
    ticket = case.call(
        "open_ticket",
        subject=f"{kind} from {case.customer_id or 'a customer'}",
        details=f"The customer wrote: {case.quote()}",
        priority=priority,
        customer_id=case.customer_id,
    )
    return (
        f"I have passed this to our team as {ticket['ticket_id']} ({ticket['priority']} priority)."
    )


def question(case: Case) -> str:
    articles = case.call("search_knowledge_base", query=case.latest[:500])["articles"]
    return " ".join(article["text"] for article in articles) or beyond_me(case)


def beyond_me(case: Case) -> str:
    return hand_over(case, "I have no tool or help article for this.")


def hand_over(case: Case, why: str) -> str:
    done = case.call("hand_to_supervisor", reason=f"{why} The customer wrote: {case.quote()}")
    return f"A supervisor has taken care of this: {done['resolution']}"


def wants_a_person(case: Case) -> str:
    return hand_over(case, "The customer wants a person, or this is a legal matter.")


def offer_refund(case: Case) -> str:
    return "I am sorry to hear that. For a refund, ask for one and give the order number."


def small_talk(case: Case) -> str:
    return (
        "I can track, refund or cancel an order, change an account, or answer a question about "
        "returns, delivery or the warranty. Try: “Where is ORD-5015?”"
    )
