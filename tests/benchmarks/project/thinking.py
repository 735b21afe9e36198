"""Wait as for a model: in plain LangGraph, so that both servers run the same file."""

import asyncio
import time
from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    seconds: float


def think(state):
    time.sleep(state["seconds"])


async def think_async(state):
    await asyncio.sleep(state["seconds"])


sync, asynchronous = (
    StateGraph(State).add_node("think", node).add_edge(START, "think").compile()
    for node in (think, think_async)
)
