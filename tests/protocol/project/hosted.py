"""Graphs that use what this site gives them."""

from typing import Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph_sdk import get_client
from plain import line, model
from scripted import note

from hitl_site.sdk import ask, guarded

client = get_client()  # on import, as projects do


@tool
@guarded(cost="args.amount", secret=["pin"])
def refund(ledger: str, amount: float, pin: str = "") -> str:
    """Refund an order."""
    note(ledger, amount=amount, **({"pin": pin} if pin else {}))
    return f"Refunded {amount:g} {pin}".strip()


@tool
@guarded(reversibility="reversible", impact="internal")
def look_up(order: str) -> str:
    """Find an order."""
    return f"{order} was delivered"


@tool
def ask_size() -> str:
    """Ask the customer."""
    return ask("Which size?", choices=["S", "L"])


@tool
def send(ledger: str, to: str) -> str:
    """Send a mail."""
    note(ledger, to=to)
    return "Sent"


support = create_agent(model, [refund, look_up, ask_size])
mailing = create_agent(model, [send], middleware=[HumanInTheLoopMiddleware({"send": True})])


class Delegating(TypedDict, total=False):
    agent: str
    input: Any
    resume: Any
    got: Any


async def delegate(state):
    thread = (await client.threads.create())["thread_id"]
    parts = client.runs.stream(thread, state["agent"], input=state["input"])
    got = [part.data async for part in parts if part.event == "values"][-1]
    if "resume" in state:
        try:
            got = await client.runs.wait(
                thread, state["agent"], command={"resume": state["resume"]}
            )
        except Exception as error:
            got = {"refused": error.response.status_code, "thread": thread}
    return {"got": got}


def flood(state):
    for _ in range(state["input"]):
        get_stream_writer()("x" * 100_000)


delegating, flooding = line(Delegating, delegate), line(Delegating, flood)
