"""Histories as a team's own logs would hold them."""

import io
import json
from random import Random

from approvals.insights.backtest.history import read_history


def line(tool="refund", **fields):
    return {"run": "r1", "agent": "shop", "tool": tool, "args": {}} | fields


def as_file(lines):
    return "".join(json.dumps(fields) + "\n" for fields in lines).encode()


def parsed(lines):
    return list(read_history(io.BytesIO(lines if isinstance(lines, bytes) else as_file(lines))))


def refunds(count, seed=0):
    """Each run looks an order up and refunds it. The hasty model's refunds are mostly rejected."""
    dice = Random(seed)
    for number in range(count):
        model = dice.choice(["hasty", "careful", "slow"])
        who = {"run": f"r{seed}-{number}", "on_behalf_of": f"person {seed}-{number % 20}"}
        order, who["model"] = f"ORD-{dice.randrange(10**6)}", model
        wrong = dice.random() < (0.85 if model == "hasty" else 0.05)
        yield line("look_up", args={"order_id": order}, result={"order_id": order}, **who)
        verdict = "rejected" if wrong else "approved"
        yield line("refund", args={"order_id": order, "amount": 20}, verdict=verdict, **who)
