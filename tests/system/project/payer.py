"""Pays by adding a line to a file, so that effects are counted outside the product."""

import json
import time
from pathlib import Path
from typing import TypedDict

from langgraph.graph import START, StateGraph

from hitl_site.sdk import ActionRejected, guarded


class State(TypedDict, total=False):
    ledger: str
    amount: float
    keyed: bool
    result: str


def write_line(ledger, line):
    with Path(ledger).open("a") as file:
        file.write(json.dumps(line) + "\n")
    while Path(f"{ledger}.hold").exists():  # lets a test kill the worker after the effect
        time.sleep(0.05)
    return f"paid {line['amount']}"


@guarded(cost="args.amount")
def pay(ledger: str, amount: float) -> str:
    return write_line(ledger, {"amount": amount})


@guarded(cost="args.amount")
def pay_with_key(ledger: str, amount: float, idempotency_key: str) -> str:
    return write_line(ledger, {"amount": amount, "key": idempotency_key})


def settle(state):
    try:
        tool = pay_with_key if state.get("keyed") else pay
        return {"result": tool(state["ledger"], state["amount"])}
    except ActionRejected as rejected:
        return {"result": f"refused: {rejected.reason}"}


graph = StateGraph(State).add_node(settle).add_edge(START, "settle").compile()
