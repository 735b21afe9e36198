"""How the offline model handles a refund."""

from agents.examples.support_desk.offline import reading
from agents.examples.support_desk.offline.case import Case, Record
from agents.examples.support_desk.offline.finding import NeedsCustomer, the_order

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
