"""Tools that move money or stop an order."""

from decimal import Decimal
from typing import Annotated, Literal

from langchain_core.tools import ToolException, tool
from pydantic import Field

from agents.examples.shop.counter import find_customer, find_order, shop_visit
from agents.examples.shop.models import Order, OrderStatus, Refund
from agents.examples.support_desk.tools.fields import CustomerId, OrderId, Record
from hitl_site.sdk import guarded

# A closed set, so that a rule compares whole values: "not defective" contains "defective".
Reason = Literal["defective", "wrong_size", "not_delivered", "changed_mind", "other"]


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
