"""The tool of `sample.yaml`, which gives a new site its first review."""

from hitl_site.sdk import guarded


@guarded(cost="args.amount", reversibility="irreversible")
def pretend_refund(order_id: str, amount: float) -> str:
    """Pay nothing, and say what a real refund would."""
    return f"I have refunded ${amount:,.2f} on {order_id}."
