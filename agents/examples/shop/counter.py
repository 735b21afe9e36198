"""How tools reach the shop's records."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DataError, transaction
from langchain_core.tools import ToolException

from agents.examples.shop.models import Customer, Order


@contextmanager
def shop_visit() -> Iterator[None]:
    """One transaction."""
    try:
        with transaction.atomic():
            yield
    except DataError as error:
        raise ToolException(f"The shop cannot store this: {error}") from None


def find_customer(customer_id: str) -> Customer:
    """Locked until the visit ends."""
    customers = Customer.objects.select_for_update(no_key=True)
    if customer := customers.filter(pk=customer_id.strip().upper()).first():
        return customer
    raise ToolException(f"There is no customer {customer_id}.")


def find_open_account(customer_id: str) -> Customer:
    customer = find_customer(customer_id)
    if customer.is_closed:
        raise ToolException(f"The account {customer} is closed.")
    return customer


def find_order(order_id: str, owner: Customer | None = None) -> Order:
    order = Order.objects.filter(pk=order_id.strip().upper()).first()
    if order is None:
        raise ToolException(f"There is no order {order_id}.")
    if owner and order.customer_id != owner.pk:
        raise ToolException(f"{order} does not belong to {owner}.")
    return order
