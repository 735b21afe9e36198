import operator
import socket
import time
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

from hitl_site.sdk import guarded

SAFE = {"reversibility": "reversible", "impact": "internal"}


class State(TypedDict, total=False):
    port: int
    note: str
    seconds: float
    steps: int
    guard: bool
    done: int
    log: Annotated[list[str], operator.add]


@guarded(cost="args.amount")
def pay(order_id: int, amount: float, port: int) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as to_benchmark:
        to_benchmark.sendto(b"effect", ("127.0.0.1", port))
    return "paid"


@guarded(**SAFE)
def look_up(order_id: int, seconds: float = 0) -> str:
    time.sleep(seconds)
    return "shipped"


def work(state):
    return {"note": "Refund order 1042"}


def settle(state):
    return {"note": pay(1042, 240, state["port"])}


def wait(state):
    return {"note": look_up(1042, state["seconds"])}


def step(state):
    done = state.get("done", 0) + 1
    if state["guard"]:
        look_up(done)
    return {"done": done} | ({"log": [f"{state['note']} {done}"]} if "note" in state else {})


paying = StateGraph(State).add_sequence([work, settle]).add_edge(START, "work").compile()
slow = StateGraph(State).add_node(wait).add_edge(START, "wait").compile()
stepping = (
    StateGraph(State)
    .add_node(step)
    .add_edge(START, "step")
    .add_conditional_edges("step", lambda state: "step" if state["done"] < state["steps"] else END)
    .compile()
)
