"""Tools that reach a person: the customer, the support team or a supervisor."""

from typing import Annotated, Literal

from langchain_core.tools import tool
from pydantic import Field

from agents.examples.shop.counter import find_customer, shop_visit
from agents.examples.shop.models import Email, Ticket
from agents.examples.support_desk.tools.fields import CustomerId, EmailAddress, Record, Subject
from hitl_site.sdk import ask, guarded, hand_over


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
