"""Refunds by adding a line to a file, once `together` runs have all reached the gate."""

import json
import os
import time
from pathlib import Path
from typing import TypedDict
from uuid import uuid4

from langgraph.graph import START, StateGraph

from hitl_site.sdk import guarded


class State(TypedDict):
    ledger: str
    customer_id: str
    together: int


@guarded(cost="args.amount")
def refund(ledger: str, customer_id: str, amount: float) -> None:
    with Path(ledger).open("a") as file:
        file.write(json.dumps({"customer_id": customer_id, "amount": amount}) + "\n")


def settle(state):
    folder, customer = Path(state["ledger"]).parent, state["customer_id"]
    (folder / f"{customer}.{uuid4()}").write_text(str(os.getppid()))
    while len(list(folder.glob(f"{customer}.*"))) < state["together"]:
        time.sleep(0.001)
    refund(state["ledger"], customer, 99)


graph = StateGraph(State).add_node(settle).add_edge(START, "settle").compile()
