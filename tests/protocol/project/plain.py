"""Plain LangGraph, so that any server runs these."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import ToolMessage
from langgraph.config import get_config, get_stream_writer
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import interrupt
from scripted import Scripted, note

model = Scripted()


def line(state, *nodes, output=None, **how):
    graph = StateGraph(state, output_schema=output).add_sequence(nodes)
    return graph.add_edge(START, next(iter(graph.nodes))).compile(**how)


def reply(state):
    return {"messages": [model.invoke(state["messages"])]}


async def reply_async(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


def stream_reply(state):
    first, *rest = model.stream(state["messages"])
    return {"messages": [sum(rest, first).text]}


def report(state):
    get_stream_writer()({"progress": len(state["messages"])})


def ask_city(state):
    city = interrupt({"question": "Which city?"})
    return {"messages": [("user", f"say Booked {city}")]}


def fail(state):
    raise ValueError("No such order")


chat, async_chat = line(MessagesState, reply), line(MessagesState, reply_async)
self_streaming = line(MessagesState, stream_reply)
booking = line(MessagesState, report, ask_city, reply)
nested = line(MessagesState, report, ("inner", line(MessagesState, report, reply)))
failing = line(MessagesState, fail)


def use_tools(state):
    """As LangChain's middleware asks."""
    calls = state["messages"][-1].tool_calls
    allowed = ["approve", "edit", "reject"]
    asked = {
        "action_requests": [{"name": call["name"], "args": call["args"]} for call in calls],
        "review_configs": [{"action_name": "refund", "allowed_decisions": allowed}],
    }
    results = []
    for call, decision in zip(calls, interrupt(asked)["decisions"], strict=True):
        if decision["type"] != "reject":
            note(**decision.get("edited_action", call)["args"])
        results.append(ToolMessage(decision.get("message", "Refunded"), tool_call_id=call["id"]))
    return {"messages": results}


approving = (
    StateGraph(MessagesState)
    .add_node(reply)
    .add_node(use_tools)
    .add_edge(START, "reply")
    .add_conditional_edges("reply", lambda s: "use_tools" if s["messages"][-1].tool_calls else END)
    .add_edge("use_tools", "reply")
    .compile()
)


class Heard(TypedDict, total=False):
    heard: Annotated[list, operator.add]


class Asking(Heard, total=False):
    ledger: str
    asks: list


def ask_each(state):
    """In one node, so that LangGraph gives every one of them the same id."""
    return {"heard": [interrupt(value) for value in state["asks"]]}


def act(state):
    sent = get_config()["configurable"].get("region"), get_runtime().context
    note(state["ledger"], heard=state.get("heard"), **({"sent": sent} if sent[0] else {}))


asking = line(Asking, ask_each, act, output=Heard)
stopping = line(Asking, act, interrupt_before=["act"])
stopping_inside = line(
    Asking, ("inner", line(Asking, ("first", act), act, interrupt_before=["act"]))
)
side_by_side = (
    StateGraph(Asking)
    .add_node("left", lambda state: {"heard": [interrupt("Left?")]})
    .add_node("right", lambda state: {"heard": [interrupt("Right?")]})
    .add_node(act)
    .add_edge(START, "left")
    .add_edge(START, "right")
    .add_edge(["left", "right"], "act")
    .compile()
)
