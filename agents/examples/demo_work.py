"""The simulated work that the demo's queue starts with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DemoRequest:
    agent: str
    person: str
    turns: tuple[str, ...]  # the person and the agent in turn, starting and ending with the person


def _from_customer(number: int, *turns: str) -> DemoRequest:
    return DemoRequest("support_desk", f"customer{number}@example.com", turns)


def _from_colleague(number: int, agent: str, request: str) -> DemoRequest:
    return DemoRequest(agent, f"colleague{number}@example.com", (request,))


REQUESTS = [
    _from_customer(
        1042,
        "Hello, the espresso machine I bought from you leaks all over the counter.",
        "I am sorry to hear that. Could you give me the order number, and say where it leaks?",
        "It is ORD-5001. Water runs out from under the base as soon as it heats up.",
        "Thank you. Does it still happen with the tank pushed all the way in?",
        "Yes, and the base is cracked. I have had enough of it. Please refund the $240.",
    ),
    _from_customer(1043, "Where is my standing desk, ORD-5002? Please email me an update."),
    _from_customer(1044, "The motor of my bicycle, ORD-5003, is faulty. I want a refund."),
    _from_customer(1045, "The jacket in ORD-5004 is too small. Could I have a refund?"),
    _from_customer(1046, "ORD-5005 never arrived. Please refund it."),
    _from_customer(1047, "I was charged twice for ORD-5006."),
    _from_customer(1053, "I run a campsite. Can we agree a trade price for 40 tents a year?"),
    _from_colleague(1, "research", "Summarise what is known about paper packaging."),
    _from_colleague(2, "research", "Is same-day delivery worth offering?"),
    _from_colleague(3, "purchasing", "Buy 2 notebooks and a keyboard, with a budget of $100."),
]

# Each stops at the triage workflow's breakpoint.
TICKETS = {"customer1048@example.com": "Urgent: I cannot log in, and my shop opens in an hour."}

SAVED_REASONS = [
    ("issue_refund", "Ask for a photo of the damage before refunding."),
    ("issue_refund", "This order is outside the 30-day return window."),
    ("send_email", "Do not promise a delivery date."),
    ("send_email", "Open a ticket instead, so that someone phones the customer."),
    ("", "A colleague is already handling this."),
]
