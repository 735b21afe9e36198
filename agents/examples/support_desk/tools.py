"""The support desk's tools, each with the facts that the policy scores it by."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from langchain_core.tools import ToolException, tool
from pydantic import Field, WithJsonSchema

from agents.examples.shop.counter import find_customer, find_open_account, find_order, shop_visit
from agents.examples.shop.models import Article, Email, Order, OrderStatus, Refund, Ticket
from hitl_site.sdk import ask, guarded, hand_over

Record = dict[str, Any]

# The model reads the descriptions of arguments, and so does a reviewer in the edit form.
CustomerId = Annotated[str, Field(description="Such as C-1042.", min_length=1, max_length=20)]
OrderId = Annotated[str, Field(description="Such as ORD-5001.", min_length=1, max_length=20)]
Subject = Annotated[str, Field(description="One line.", min_length=1, max_length=120)]
EmailAddress = Annotated[
    str, WithJsonSchema({"type": "string", "format": "email", "maxLength": 254})
]
# A closed set, so that a rule compares whole values: "not defective" contains "defective".
Reason = Literal["defective", "wrong_size", "not_delivered", "changed_mind", "other"]


# Tools that only read. They score low enough to run alone.


@guarded(reversibility="reversible", impact="internal")
@tool
@shop_visit()
def look_up_order(order_id: OrderId) -> Record:
    """Get an order's customer, item and status, and how much of it can still be refunded."""
    return _describe(find_order(order_id))


@guarded(reversibility="reversible", impact="internal", tags=["personal_data"])
@tool
@shop_visit()
def look_up_customer(customer_id: CustomerId) -> Record:
    """Get a customer's contact details and orders."""
    customer = find_customer(customer_id)
    return {
        "customer_id": customer.pk,
        "name": customer.name,
        "email": customer.email,
        "address": customer.address,
        "account": "closed" if customer.is_closed else "open",
        "orders": [_describe(order) for order in customer.orders.all()],
    }


@guarded(reversibility="reversible", impact="internal")
@tool
@shop_visit()
def search_knowledge_base(
    query: Annotated[str, Field(description="The customer's question.", max_length=500)],
) -> Record:
    """Search the help articles on returns, delivery, warranty and cancelling."""
    words = re.findall(r"\w+", query.casefold())
    return {
        "articles": [
            {"title": article.title, "text": article.text}
            for article in Article.objects.order_by("title")
            if any(word.startswith(tuple(article.keywords.split())) for word in words)
        ]
    }


def _describe(order: Order) -> Record:
    return {
        "order_id": order.pk,
        "customer_id": order.customer_id,
        "item": order.item,
        "status": order.status,
        "total": float(order.total),
        "refundable": float(order.refundable()),
    }


# Tools that move money or stop an order.


@guarded(cost="args.amount", reversibility="irreversible", impact="limited", tags=["payment"])
@tool
@shop_visit()
def issue_refund(
    customer_id: CustomerId,
    order_id: OrderId,
    amount: Annotated[
        float, Field(description="Dollars, up to what is left of the order.", ge=0.01, le=10_000)
    ],
    reason: Annotated[Reason, Field(description="Why the customer gets money back.")],
    idempotency_key: str,
) -> Record:
    """Pay all or part of an order back to the customer's card."""
    # The customer's row is locked first, so two refunds cannot both take the same remainder.
    order = find_order(order_id, owner=find_customer(customer_id))
    refund = Refund.objects.filter(key=idempotency_key).first() or order.refunds.create(
        key=idempotency_key, amount=_payable(amount, order), reason=reason
    )
    return {"refund_id": str(refund), "order_id": refund.order_id, "amount": float(refund.amount)}


@guarded(reversibility="irreversible", impact="limited")
@tool
@shop_visit()
def cancel_order(customer_id: CustomerId, order_id: OrderId) -> Record:
    """Cancel an order that has not shipped."""
    order = find_order(order_id, owner=find_customer(customer_id))
    if order.status not in (OrderStatus.PROCESSING, OrderStatus.CANCELLED):
        raise ToolException(f"{order} has already shipped, so it cannot be cancelled.")
    order.status = OrderStatus.CANCELLED
    order.save()
    return {"order_id": order.pk, "status": "cancelled"}


def _payable(amount: float, order: Order) -> Decimal:
    """Checked when the refund runs, so it also holds for a reviewer's edit."""
    exact, left = Decimal(str(amount)), order.refundable()
    if exact != round(exact, 2):
        raise ToolException(f"${exact} is not a whole number of cents.")
    if exact > left:
        raise ToolException(f"${exact:,.2f} is more than the ${left:,.2f} left of {order}.")
    return exact


# Tools that change a customer's account.


# Irreversible, since whoever holds the new address may have used it before it is changed back.
@guarded(reversibility="irreversible", impact="limited", tags=["account_change", "personal_data"])
@tool
@shop_visit()
def update_account(
    customer_id: CustomerId,
    email: Annotated[EmailAddress | None, Field(description="The new email address.")] = None,
    address: Annotated[
        str | None, Field(description="The new delivery address.", max_length=200)
    ] = None,
) -> Record:
    """Change a customer's email address, delivery address or both."""
    if not (email or address):
        raise ToolException("Give a new email address or a new delivery address.")
    customer = find_open_account(customer_id)
    customer.email, customer.address = email or customer.email, address or customer.address
    customer.save()
    return {"customer_id": customer.pk, "email": customer.email, "address": customer.address}


@guarded(
    reversibility="irreversible",
    impact="limited",
    tags=["account_change", "card_data"],
    secret=["card_number"],
)
@tool
@shop_visit()
def change_card(
    customer_id: CustomerId,
    card_number: Annotated[
        str, Field(description="As the customer wrote it.", pattern=r"^([0-9][ -]?){12,18}[0-9]$")
    ],
) -> Record:
    """Replace the payment card on a customer's account."""
    customer = find_open_account(customer_id)
    customer.card_ending = "".join(filter(str.isdigit, card_number))[-4:]
    customer.save()
    return {"customer_id": customer.pk, "card_ending": customer.card_ending}


@guarded(reversibility="irreversible", impact="limited", tags=["account_change", "erasure"])
@tool
@shop_visit()
def close_account(customer_id: CustomerId) -> Record:
    """Close a customer's account for good."""
    customer = find_customer(customer_id)
    customer.is_closed = True
    customer.save()
    return {"customer_id": customer.pk, "account": "closed"}


# Tools that reach a person: the customer, the support team or a supervisor.


@guarded(reversibility="irreversible", impact="limited")
@tool
@shop_visit()
def send_email(
    to: Annotated[EmailAddress, Field(description="The customer's email address.")],
    subject: Subject,
    body: Annotated[str, Field(description="Plain text.", min_length=1, max_length=5_000)],
    idempotency_key: str,
) -> Record:
    """Email a customer."""
    email, _ = Email.objects.get_or_create(
        key=idempotency_key, defaults={"to": to, "subject": subject, "body": body}
    )
    return {"sent_to": email.to, "subject": email.subject}


@guarded(reversibility="reversible", impact='args.priority == "low" ? "internal" : "limited"')
@tool
@shop_visit()
def open_ticket(
    subject: Subject,
    details: Annotated[str, Field(description="What the team needs to know.", max_length=5_000)],
    priority: Annotated[
        Literal["low", "normal", "high"],
        Field(description="Anything above low takes someone off other work."),
    ],
    idempotency_key: str,
    customer_id: Annotated[
        CustomerId | None, Field(description="If known, such as C-1042.")
    ] = None,
) -> Record:
    """Leave something for the support team to follow up."""
    customer = find_customer(customer_id) if customer_id else None
    fields = {"customer": customer, "subject": subject, "details": details, "priority": priority}
    ticket, _ = Ticket.objects.get_or_create(key=idempotency_key, defaults=fields)
    return {"ticket_id": str(ticket), "priority": ticket.priority}


@guarded(reversibility="reversible", impact="internal", resumable=True)
@tool
def ask_supervisor(
    question: Annotated[str, Field(description="With all they need to answer it.", min_length=1)],
    choices: Annotated[list[str] | None, Field(description="Answers to pick from.")] = None,
) -> Record:
    """Ask a supervisor for a missing fact or a judgement, and wait for the answer."""
    return {"answer": ask(question, choices or None)}


@guarded(reversibility="reversible", impact="internal", resumable=True)
@tool
def hand_to_supervisor(
    reason: Annotated[str, Field(description="What is wanted, and what stops you.", min_length=1)],
) -> Record:
    """Have a supervisor take over a request that no other tool can settle."""
    return {"resolution": hand_over(reason)}


TOOLS = [
    look_up_order,
    look_up_customer,
    search_knowledge_base,
    issue_refund,
    cancel_order,
    update_account,
    change_card,
    close_account,
    send_email,
    open_ticket,
    ask_supervisor,
    hand_to_supervisor,
]

for _tool in TOOLS:
    _tool.handle_tool_error = True  # the model reads the shop's refusal, and the run goes on
