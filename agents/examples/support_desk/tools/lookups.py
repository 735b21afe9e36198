"""Tools that only read. They score low enough to run alone."""

import re
from typing import Annotated

from langchain_core.tools import tool
from pydantic import Field

from agents.examples.shop.counter import find_customer, find_order, shop_visit
from agents.examples.shop.models import Article, Order
from agents.examples.support_desk.tools.fields import CustomerId, OrderId, Record
from hitl_site.sdk import guarded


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
