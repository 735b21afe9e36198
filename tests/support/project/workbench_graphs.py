"""One small graph for each way that a person steps in."""

import operator
from datetime import date
from typing import Annotated, Any, Literal, TypedDict

from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel, Field

from hitl_site.sdk import ActionRejected, ask, guarded, hand_over, review_output


class Address(BaseModel):
    city: str
    floor: int | None = None


@guarded(cost="args.amount")
def refund(customer_id: str, order_id: str, amount: Annotated[float, Field(gt=0)]):
    return f"refunded {amount:g}"


@guarded(cost="args.price", reversibility="partial", impact="internal")
def label(text: str, price: float = 0):
    return f"labelled {text}"


@guarded(secret=["password"])
def log_in(account: str, password: str):
    return f"{account} logged in with {password}, of {len(password)} characters"


@guarded()
def ship(
    parcels: int,
    speed: Literal["slow", "fast"],
    insured: bool,
    on: date,
    note: str,
    tags: list[str],
    address: Address,
    extra: Any = None,
):
    return [parcels, speed, insured, str(on), note, tags, address.model_dump(), extra]


class Job(TypedDict, total=False):
    tool: str
    args: dict[str, Any]
    messages: list[Any]
    bulk: str
    result: Any


class Notes(TypedDict, total=False):
    notes: Annotated[list[str], operator.add]
    limit: int


def call(state):
    args = state["args"]
    if state["tool"] == "ship":
        args = args | {"address": Address(**args["address"]), "on": date.fromisoformat(args["on"])}
    try:
        return {"result": globals()[state["tool"]](**args)}
    except ActionRejected as rejected:
        return {"result": f"refused: {rejected.reason}"}


def write(state):
    try:
        return {"result": review_output("Dear customer, your parcel is late.")}
    except ActionRejected as sent_back:
        return {"result": f"sent back: {sent_back.reason}"}


def reply(state):
    return {"messages": [("ai", f"That makes {len(state['messages'])}.")]}


def one_step(node, state=Job):
    return StateGraph(state).add_node("work", node).add_edge(START, "work").compile()


caller = one_step(call)
asker = one_step(lambda state: {"result": ask("Which warehouse?", **state["args"])})
writer = one_step(write)
quitter = one_step(lambda state: {"result": hand_over("The customer wants a person.")})
chat = one_step(reply, MessagesState)
noter = (
    StateGraph(Notes)
    .add_sequence(
        [
            ("first", lambda _: {"notes": ["a", "b"], "limit": 3}),
            ("last", lambda _: {"notes": ["z"]}),
        ]
    )
    .add_edge(START, "first")
    .compile(interrupt_before=["last"])
)
