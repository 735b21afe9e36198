"""Inputs and policies for the graphs in `project/`."""

from pathlib import Path

PROJECT = Path(__file__).parent / "project" / "langgraph.json"
TWO_FROM_FINANCE = """
rules:
  - name: large
    when: tool == "refund" && args.amount > 1000
    then: full
    approvals: 2
    group: finance
"""
ESCALATING_TO_FINANCE = TWO_FROM_FINANCE + "review: {escalate_to: finance}"
SHIPMENT = {
    "parcels": 2,
    "speed": "slow",
    "insured": False,
    "on": "2027-01-05",
    "note": "Ring twice.\r\nThen wait.",
    "tags": ["fragile", "heavy"],
    "address": {"city": "Leeds", "floor": None},
    "extra": {"gate": [1, 2]},
}


def call(tool, **args):
    return {"tool": tool, "args": args}


def refund(amount=240, customer_id="C-1", order_id="O-1"):
    """Waits for a full review."""
    return call("refund", customer_id=customer_id, order_id=order_id, amount=amount)


def label(text="urgent", **more):
    """Waits for a quick review."""
    return call("label", text=text, **more)
