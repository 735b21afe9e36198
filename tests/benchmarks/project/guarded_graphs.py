import operator
import socket
import time
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send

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


@guarded
def send_file(content: str) -> str:
    return "sent"


def work(state):
    return {"note": "Refund order 1042"}


def settle(state):
    return {"note": pay(1042, 240, state["port"])}


def wait(state):
    return {"note": look_up(1042, state["seconds"])}


def send(state):
    return {"note": send_file(state["note"] * state["steps"])}


def reply(state):
    return {"messages": [AIMessage("y" * 200)]}


def talk(state):
    return {"messages": [HumanMessage("x" * 200)]}


def pay_each(state):
    for order in range(state["steps"]):
        pay(order, 240, state["port"])


def step(state):
    done = state.get("done", 0) + 1
    if state["guard"]:
        look_up(done)
    return {"done": done} | ({"log": [f"{state['note']} {done}"]} if "note" in state else {})


class Chat(MessagesState):
    steps: int


def only(node, state=State):
    return StateGraph(state).add_node(node).add_edge(START, node.__name__)


sending, paying_each, replying = (
    only(send).compile(),
    only(pay_each).compile(),
    only(reply, Chat).compile(),
)
chatting = (
    only(talk, Chat)
    .add_node(reply)
    .add_edge("talk", "reply")
    .add_conditional_edges("reply", lambda s: "talk" if len(s["messages"]) < s["steps"] else END)
    .compile()
)
paying_side_by_side = (
    StateGraph(State)
    .add_node("pay", lambda state: {"log": [pay(state["done"], 240, state["port"])]})
    .add_conditional_edges(
        START, lambda s: [Send("pay", s | {"done": n}) for n in range(s["steps"])]
    )
    .compile()
)
paying = StateGraph(State).add_sequence([work, settle]).add_edge(START, "work").compile()
slow = StateGraph(State).add_node(wait).add_edge(START, "wait").compile()
stepping = (
    StateGraph(State)
    .add_node(step)
    .add_edge(START, "step")
    .add_conditional_edges("step", lambda state: "step" if state["done"] < state["steps"] else END)
    .compile()
)
