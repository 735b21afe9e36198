"""Work, pause, have an effect: in plain LangGraph, so that both servers run the same file."""

import socket
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class State(TypedDict, total=False):
    port: int
    note: str


def work(state):
    return {"note": "Refund order 1042"}


def ask(state):
    return {"note": interrupt({"question": state["note"]})}


def effect(state):
    with socket.socket(type=socket.SOCK_DGRAM) as to_benchmark:
        to_benchmark.sendto(b"effect", ("127.0.0.1", state["port"]))


graph = StateGraph(State).add_sequence([work, ask, effect]).add_edge(START, "work").compile()
