"""How the offline model handles each kind of request. Each returns the reply."""

from agents.examples.support_desk.offline import reading
from agents.examples.support_desk.offline.case import Case, Record
from agents.examples.support_desk.offline.emails import PROMISE
from agents.examples.support_desk.offline.finding import NeedsCustomer, the_customer, the_order

_REFUND, _INVESTIGATE = "Refund it", "Ask the carrier first"


def refund(case: Case) -> str:
    order = the_order(case)
    order_id, left = order["order_id"], order["refundable"]
    if order["status"] in ("processing", "cancelled"):
        return f"You have not been charged for {order_id}, so there is nothing to refund."
    if not left:
        return f"{order_id} has already been refunded in full."

    reason = next(filter(None, map(reading.refund_reason, case.unsettled)), "other")
    if reason == "not_delivered" and order["status"] != "lost" and not _is_believed(case, order):
        ticket = case.call(
            "open_ticket",
            subject=f"Ask the carrier about {order_id}",
            details=f"It is marked {order['status']}. The customer wrote: {case.quote()}",
            priority="low",
            customer_id=order["customer_id"],
        )
        return f"We will ask the carrier first. Your reference is {ticket['ticket_id']}."

    wanted = _wanted(case, order)
    paid = case.call(
        "issue_refund",
        customer_id=order["customer_id"],
        order_id=order_id,
        amount=min(wanted, left),
        reason=reason,
    )
    reply = f"I have refunded ${paid['amount']:,.2f} for {paid['order_id']} ({paid['refund_id']})."
    if paid["amount"] != min(wanted, left):
        return f"{reply} A supervisor set that amount."
    return f"{reply} That is all that was left to refund." if wanted > left else reply


def _is_believed(case: Case, order: Record) -> bool:
    question = (
        f"The customer says that {order['order_id']} ({order['item']}, ${order['total']:,.2f}) "
        f"never arrived, but the carrier has it as {order['status']}. What should I do?"
    )
    return case.ask(question, [_REFUND, _INVESTIGATE]) == _REFUND


def _wanted(case: Case, order: Record) -> float:
    """All that is left, unless the customer names an amount."""
    named = next((found for found in map(reading.amounts, case.unsettled) if found != set()), set())
    if named is not None and len(named) > 1:
        named -= {order["total"]}  # "I paid $240 and want $50 back"
    if named == set():
        return float(order["refundable"])
    if named is None or len(named) > 1 or 0 in named:
        question = f"How many dollars should I refund? The customer wrote: {case.quote()}"
        named = reading.amounts(f"${case.ask(question).strip()}")
    if not named or len(named) > 1 or 0 in named:
        raise NeedsCustomer("How much would you like refunded, in dollars?")
    return named.pop()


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
