"""Work out which order and customer a request is about."""

from agents.examples.support_desk.offline import reading
from agents.examples.support_desk.offline.case import Case, Failed, Record


class NeedsCustomer(Exception):
    """Only the customer can say. The message is the reply."""


def the_order(case: Case) -> Record:
    named = case.last_named(reading.order_ids)
    customers = case.last_named(reading.customer_ids)
    if not named and customers:
        orders = the_customer(case)["orders"]
        described = [o for o in orders if o["item"].casefold() in case.quote().casefold()]
        named = [order["order_id"] for order in described or orders]
    if len(named) != 1:
        hint = "" if named else " Give its number, such as ORD-5007."
        question = f"Which order is this about? The customer wrote: {case.quote()}{hint}"
        named = reading.order_ids(case.ask(question, named[:10] or None))
    if not named:
        raise NeedsCustomer("Could you send me the order number? It looks like ORD-5007.")
    order = _look_up(case, "look_up_order", order_id=named[0])
    if customers and order["customer_id"] not in customers:
        raise NeedsCustomer(f"{named[0]} is not on the account {customers[0]}. Please check both.")
    return order


def the_customer(case: Case) -> Record:
    named = [case.customer_id] if case.customer_id else case.last_named(reading.customer_ids)
    if not named and case.last_named(reading.order_ids):
        named = [the_order(case)["customer_id"]]
    if not named:
        question = f"Which customer wrote this? {case.quote()} Give their number, such as C-1048."
        named = reading.customer_ids(case.ask(question), alone=True)
    if not named:
        raise NeedsCustomer("Could you send me your customer number? It looks like C-1048.")
    return _look_up(case, "look_up_customer", customer_id=named[0])


def _look_up(case: Case, tool: str, **arguments: str) -> Record:
    try:
        return case.call(tool, **arguments)
    except Failed as failure:
        raise NeedsCustomer(f"{failure.why} Could you check the number?") from None
