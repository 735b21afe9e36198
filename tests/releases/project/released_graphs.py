"""A user's project, as it was when the stored runs paused. Add to it, and change nothing."""

import json
import operator
import time
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from hitl_site.sdk import ReviewMiddleware, ask, guarded, hand_over, review_output


class State(TypedDict, total=False):
    payments: dict[str, float]
    notes: Annotated[list[str], operator.add]
    result: Any


def have_effect(label, **details):
    with Path("effects.jsonl").open("a") as file:
        file.write(json.dumps({"label": label, **details}) + "\n")
    while Path(f"hold-{label}").exists():
        time.sleep(0.05)
    return f"done: {label}"


@guarded(cost="args.amount", secret=["card"])
def pay(label: str, amount: float, card: str) -> str:
    return have_effect(label, amount=amount, card=card)


@guarded(reversibility="reversible", impact="internal")
def tag(label: str, idempotency_key: str) -> str:
    return have_effect(label)


def close_account(label: str) -> str:
    """Close an account."""
    return have_effect(label)


class Model(BaseChatModel):
    """Closes the account that the user names, and repeats the result."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        said = messages[-1].text
        call = {"name": "close_account", "args": {"label": said}, "id": "call-1"}
        reply = AIMessage(said) if messages[-1].type == "tool" else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def settle(state):
    payments = state["payments"].items()
    return {"result": [pay(label, amount, "4000-0000-0000-0002") for label, amount in payments]}


def one_step(work):
    return StateGraph(State).add_node("work", work).add_edge(START, "work").compile()


payer = one_step(one_step(settle))
asker = one_step(lambda _: {"result": [tag("tagged"), ask("Where?", choices=["east", "west"])]})
interrupter = one_step(lambda _: {"result": [interrupt("First?"), interrupt("Second?")]})
writer = one_step(lambda _: {"result": review_output("Dear customer")})
quitter = one_step(lambda _: {"result": hand_over("The customer wants a person.")})
stepper = (
    StateGraph(State)
    .add_sequence(
        [("note", lambda _: {"notes": ["a"]}), ("read", lambda s: {"result": s["notes"]})]
    )
    .add_edge(START, "note")
    .compile(interrupt_before=["read"])
)
assistant = create_agent(Model(), [close_account], middleware=[ReviewMiddleware()])
middleware = create_agent(
    Model(), [close_account], middleware=[HumanInTheLoopMiddleware({"close_account": True})]
)


# Since 0.2


@guarded()
def book(label: str) -> str:
    return ask("Which seat?")


@guarded(key="args.label")
def stamp(label: str, at: float) -> str:
    return have_effect(label)


def remember(state):
    shop = get_config()["configurable"]["shop"]
    get_store().put(("notes", shop), "tone", {"since": date(2027, 1, 5)})
    return {"notes": [shop]}


def recall(state):
    ask("Ready?")
    configurable = get_config()["configurable"]
    since = get_store().get(("notes", configurable["shop"]), "tone").value["since"]
    return {"result": [since.year, len(configurable["api_key"])]}


booker = one_step(lambda _: {"result": book("flight")})
stamper = one_step(lambda _: {"result": stamp("keyed", time.time())})
drifter = one_step(lambda _: {"result": pay(f"drifting {time.time()}", 70, "none")[:14]})
rememberer = StateGraph(State).add_sequence([remember, recall]).add_edge(START, "remember")
