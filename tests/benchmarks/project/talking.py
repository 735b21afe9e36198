"""A model whose first token comes at once, so that all the time to it is the server's."""

import asyncio
import time

from langchain_core.language_models import FakeListChatModel
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph


class Model(FakeListChatModel):
    """The others follow 10 ms apart."""

    def _stream(self, *args, **options):
        for chunk in super()._stream(*args, **options):
            yield chunk
            time.sleep(0.01)

    async def _astream(self, *args, **options):
        async for chunk in super()._astream(*args, **options):
            yield chunk
            await asyncio.sleep(0.01)


model = Model(responses=["Hello!"])


def reply(state):
    return {"messages": [model.invoke(state["messages"])]}


async def reply_async(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


sync, asynchronous = (
    StateGraph(MessagesState).add_node("reply", node).add_edge(START, "reply").compile()
    for node in (reply, reply_async)
)


def tick(state):
    """Each event says when it was made."""
    for _ in range(state["events"]):
        get_stream_writer()([time.time(), "x" * state["size"]])
        time.sleep(state["apart"])


ticking = StateGraph(dict).add_node(tick).add_edge(START, "tick").compile()
