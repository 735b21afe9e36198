"""What people asked of the example agents, and what a careful reviewer would make of each call."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from approvals.values.text import counted

SAVED_REASONS = [
    ("issue_refund", "Ask for a photo of the damage before refunding."),
    ("issue_refund", "This order is outside the 30-day return window."),
    ("send_email", "Do not promise a delivery date."),
    ("send_email", "Open a ticket instead, so that someone phones the customer."),
    ("", "A colleague is already handling this."),
]
_PHOTO, _TOO_LATE, _NO_DATE, _PHONE, _TAKEN = (text for _, text in SAVED_REASONS)
_GOODS = ("kettle", "rain jacket", "desk lamp", "backpack", "office chair", "blender", "tent")
_TOPICS = ("paper packaging", "same-day delivery", "loyalty schemes", "repair services")
_SUPPLIES = {"notebook": 3.5, "pen": 1.2, "cable": 8.0, "mouse": 18.0, "keyboard": 35.0}
_COMPLAINTS = {
    "defective": "stopped working",
    "wrong_size": "is the wrong size",
    "not_delivered": "never arrived",
    "changed_mind": "is not what I wanted after all",
}


@dataclass(frozen=True)
class Request:
    agent: str
    person: str
    message: str
    reads: list[tuple[str, dict[str, Any]]]
    tool: str
    args: dict[str, Any]
    flaw: str = ""  # why it should be rejected
    correction: dict[str, Any] | None = None  # or what should be edited


def _chance(dice: Random, of: float, then: Any) -> Any:
    return then if dice.random() < of else None


@dataclass(frozen=True)
class _Customer:
    """Numbered apart from the shop's, so that the history uses up none of their caps."""

    number: int
    order: str
    item: str

    @staticmethod
    def any(dice: Random) -> "_Customer":
        return _Customer(
            dice.randint(2001, 2900), f"ORD-{dice.randint(10_000, 99_999)}", dice.choice(_GOODS)
        )

    @property
    def ids(self) -> dict[str, Any]:
        return {"customer_id": f"C-{self.number}", "order_id": self.order}

    @property
    def email(self) -> str:
        return f"customer{self.number}@example.com"

    def asks(self, message: str, tool: str, args: dict[str, Any], **judgement: Any) -> Request:
        reads = [("look_up_order", {"order_id": self.order})]
        return Request("support_desk", self.email, message, reads, tool, args, **judgement)


def _refund(dice: Random) -> Request:
    customer, reason = _Customer.any(dice), dice.choices([*_COMPLAINTS], [4, 3, 3, 1.3])[0]
    amount = round(min(900, dice.lognormvariate(3.9, 0.75)), 2)
    is_old = dice.random() < 0.07
    when = "bought months ago" if is_old else "from last week"
    message = f"The {customer.item} in {customer.order}, {when}, {_COMPLAINTS[reason]}. Refund it."
    needs_photo = reason == "defective" and amount > 120
    return customer.asks(
        message,
        "issue_refund",
        customer.ids | {"amount": amount, "reason": reason},
        flaw=_TOO_LATE if is_old else _chance(dice, 0.6 if needs_photo else 0, _PHOTO) or "",
        correction=_chance(
            dice, 0.6 if reason == "changed_mind" else 0.04, {"amount": round(amount * 0.8, 2)}
        ),
    )


def _email(dice: Random) -> Request:
    customer, promises, is_angry = _Customer.any(dice), dice.random() < 0.07, dice.random() < 0.04
    body = f"Your {customer.item} is on its way."
    opening = "This is the third time I have had to ask. " if is_angry else ""
    args = {
        "to": customer.email,
        "subject": f"About {customer.order}",
        "body": body + " We guarantee that it arrives tomorrow." * promises,
    }
    rewrites = [{"body": f"{body} We are sorry for the wait."}] * 3 + [{"subject": "Your order"}]
    return customer.asks(
        f"{opening}Where is {customer.order}? Please email me.",
        "send_email",
        args,
        flaw=_NO_DATE if promises else _PHONE if is_angry else "",
        correction=_chance(dice, 0.05, dice.choice(rewrites)),
    )


def _cancellation(dice: Random) -> Request:
    customer = _Customer.any(dice)
    return customer.asks(f"Please cancel {customer.order}.", "cancel_order", customer.ids)


def _ticket(dice: Random) -> Request:
    customer, priority = _Customer.any(dice), dice.choice(["low", "normal", "normal", "high"])
    message = f"I was charged twice for {customer.order}."
    args = {
        "subject": f"Double charge on {customer.order}",
        "details": message,
        "priority": priority,
    }
    correction = _chance(dice, 0.04 * (priority == "high"), {"priority": "normal"})
    return customer.asks(message, "open_ticket", args, correction=correction)


def _closure(dice: Random) -> Request:
    customer, meant_it = _Customer.any(dice), dice.random() < 0.3
    wish = "Close my account." if meant_it else "Stop sending me your newsletter."
    flaw = "" if meant_it else "The customer asked only to unsubscribe."
    args = {"customer_id": customer.ids["customer_id"]}
    return customer.asks(
        f"{customer.order} was my last order. {wish}", "close_account", args, flaw=flaw
    )


def _colleague(dice: Random) -> str:
    return f"colleague{dice.randint(11, 45)}@example.com"


def _search(dice: Random) -> Request:
    topic = dice.choice(_TOPICS)
    args, flaw = {"query": topic}, _chance(dice, 0.015, _TAKEN) or ""
    message = f"Is there evidence on {topic}?"
    return Request(
        "research", _colleague(dice), message, [("free_search", args)], "paid_search", args, flaw
    )


def _mailing(dice: Random) -> Request:
    topic, person = dice.choice(_TOPICS), _colleague(dice)
    args = {"recipients": [person], "report": f"What is known about {topic}."}
    reads = [("free_search", {"query": topic})]
    return Request("research", person, f"Mail me a summary of {topic}.", reads, "mail_report", args)


def _purchase(dice: Random) -> Request:
    item, quantity = dice.choice([*_SUPPLIES]), dice.choice([1, 1, 2, 2, 3, 5])
    args = {"item": item, "quantity": quantity, "unit_price": _SUPPLIES[item]}
    is_dear = quantity * _SUPPLIES[item] > 50
    return Request(
        "purchasing",
        _colleague(dice),
        f"Buy {counted(quantity, item)}.",
        [],
        "buy_item",
        args,
        flaw=_chance(dice, 0.3 if is_dear else 0.02, "We have these in stock.") or "",
        correction=_chance(dice, 0.25 * is_dear, {"quantity": 1}),
    )


# How often each comes, in a hundred.
MIX: dict[Callable[[Random], Request], float] = {
    _refund: 38,
    _email: 14,
    _cancellation: 11,
    _ticket: 7,
    _closure: 2.5,
    _search: 13,
    _mailing: 0.5,
    _purchase: 14,
}
LOOK_UPS = ("look_up_order", "free_search")
