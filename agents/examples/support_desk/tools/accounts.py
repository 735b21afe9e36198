"""Tools that change a customer's account."""

from typing import Annotated

from langchain_core.tools import ToolException, tool
from pydantic import Field

from agents.examples.shop.counter import find_customer, find_open_account, shop_visit
from agents.examples.support_desk.tools.fields import CustomerId, EmailAddress, Record
from hitl_site.sdk import guarded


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
