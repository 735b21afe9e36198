"""Graphs whose reviews say more than "approve this"."""

from itertools import count
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from hitl_site.sdk import ask, guarded

attempts = count(1)


class Job(TypedDict, total=False):
    pending_approval: dict
    approval_decision: str
    rejection_reason: str
    result: Any


@guarded(cost="args.amount")
def refund(customer: str, amount: int, note: str):
    return note


@guarded(cost="args.amount")
def charge(customer: str, amount: int):
    receipt = f"Charged {customer} ${amount}, by a line that is too long for the screen of a phone"
    return receipt if ask("Send a receipt?", choices=["yes", "no"]) == "yes" else None


def delete(state):
    if interrupt({"request": {"question": "Delete this account?", "account": {"id": "C-7"}}}):
        return {"result": "deleted"}
    return {"result": "kept"}


def pass_on(state):
    return {"result": interrupt("Close the ticket?")}


def mail(state):
    request = {
        "action_request": {"action": "send_mail", "args": {"to": "ann@example.com"}},
        "config": {"allow_accept": True, "allow_respond": True, "allow_ignore": True},
        "description": "## Reply to Ann\n\nShe asked for:\n\n- a **refund**\n- an apology",
    }
    return {"result": interrupt([request])}


def chain(*nodes, **options):
    builder = StateGraph(Job).add_sequence([(node.__name__, node) for node in nodes])
    return builder.add_edge(START, nodes[0].__name__).compile(**options)


def pay(state):
    return {"result": refund("ann", 4, f"Sorry for the delay (draft {next(attempts)})")}


def bill(state):
    return {"result": charge("ann", 4)}


def propose(state):
    return {"pending_approval": {"tool": "issue_refund", "args": {"order": "A1", "amount": 240}}}


def execute(state):
    return {"result": state["approval_decision"]}


drifting, charging, deleting, unclear, inbox = map(chain, (pay, bill, delete, pass_on, mail))
staged = chain(propose, execute, interrupt_before=["execute"])
