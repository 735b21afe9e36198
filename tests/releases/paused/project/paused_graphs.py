"""A user's project, as it was when release 0.1 paused its runs. Add to it, and change nothing.

With UPGRADED set, it has the edits that the changelog asks for.
"""

import json
import operator
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.config import get_config, get_store
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from pydantic import SecretStr

from hitl_site.sdk import ask, guarded

UPGRADED = "UPGRADED" in os.environ


class State(TypedDict, total=False):
    said: Annotated[list[str], operator.add]
    result: Any


def once_upgraded(**options):
    return options if UPGRADED else {}


def have_effect(label):
    with Path("effects.jsonl").open("a") as file:
        file.write(json.dumps([str(get_config()["configurable"]["thread_id"]), label]) + "\n")
    return f"did {label}"


def one_step(work, **options):
    return StateGraph(State).add_node("work", work).add_edge(START, "work").compile(**options)


def gives(work, **options):
    return one_step(lambda _: {"result": work()}, **options)


@guarded()
def pay(to: str) -> str:
    """Pay someone."""
    return have_effect(f"pay {to}")


# Tools that pause part-way


@guarded()
def book(how: str) -> Any:
    have_effect("start")
    middle = {
        "ask": lambda: ask("Seat?"),
        "interrupt": lambda: interrupt("Seat?"),
        "call": lambda: pay("airline"),
    }[how]()
    have_effect("end")
    return middle


@guarded(**once_upgraded(resumable=True))
def survey() -> str:
    return have_effect(f"{interrupt('Seat?')} {interrupt('Meal?')}")


@guarded()
def confirm() -> str:
    return have_effect(f"confirm {interrupt('Sure?')}")


@guarded()
def purge() -> str:
    return have_effect("purge") if interrupt("Sure?") else "kept"


def two_questions(_):
    return {"said": [interrupt("First?"), interrupt("Second?")]}


tool_asks = gives(lambda: book("ask"))
tool_interrupts = gives(lambda: book("interrupt"))
tool_calls = gives(lambda: book("call"))
resumable = gives(survey)
equal_after_tool = gives(lambda: [confirm(), interrupt("Sure?")])
equal_around_tool = gives(lambda: [interrupt("Sure?"), confirm(), interrupt("Sure?")])
yes_before_tool = gives(lambda: purge() if interrupt("Sure?") else "not asked")
equal_calls_around_tool = gives(lambda: [pay("airline"), book("call"), pay("airline")])
branch_beside_tool = (
    StateGraph(State)
    .add_node("tool", lambda _: {"said": [confirm()]})
    .add_node("questions", two_questions)
    .add_node("join", lambda state: {"result": sorted(state["said"])})
    .add_edge(START, "tool")
    .add_edge(START, "questions")
    .add_edge(["tool", "questions"], "join")
    .compile()
)
equal_questions = gives(lambda: [interrupt("Sure?") for _ in range(3)])
equal_calls = gives(lambda: [pay("ann") for _ in range(3)])


# What identifies a call


@dataclass
class Account:
    name: str

    @guarded()
    def charge(self, amount: int) -> str:
        return have_effect(f"charge {self.name} {amount}")


@guarded()
def sign_in(token: SecretStr) -> str:
    return have_effect(f"sign in {token.get_secret_value()}")


@guarded(**once_upgraded(key="args.invoice"))
def send(invoice: str, at: str) -> str:
    return have_effect(f"send {invoice}")


@guarded()
def stamp(at: str) -> str:
    return have_effect("stamp")


methods = gives(lambda: [Account(name).charge(5) for name in ("ann", "bob")])
secrets = gives(lambda: [sign_in(SecretStr(token)) for token in ("first-key", "second-key")])
keyed = gives(lambda: [send(invoice, str(time.time_ns())) for invoice in "AB"])
unkeyed = gives(lambda: [stamp(str(time.time_ns())), ask("Next?")])


# Pauses that a graph raises itself


def inbox(ignore):
    config = {"allow_accept": True, "allow_edit": True, "allow_ignore": ignore}
    request = {"action_request": {"action": "mail", "args": {"to": "ann"}}, "config": config}
    (reply,) = interrupt([request])
    return "ignored" if reply["type"] == "ignore" else have_effect("mail")


yes_or_no = gives(lambda: have_effect("delete") if interrupt("Delete?") else "kept")
yes_or_no_then_ask = gives(
    lambda: [ask("Why?"), have_effect("delete")] if interrupt("Delete?") else "kept"
)
inbox_with_ignore = gives(lambda: inbox(True))
inbox_without_ignore = gives(lambda: inbox(False))


def ship(to: str, boxes: int = 1) -> str:
    """Ship boxes."""
    return have_effect(f"ship {to} {boxes}")


class Model(BaseChatModel):
    """Makes the calls that the user lists, and repeats their results."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        if messages[2:]:
            results = (
                m.text.splitlines()[-1] if m.status == "success" else "refused"
                for m in messages[2:]
            )
            reply = AIMessage(", ".join(results))
        else:
            wanted = enumerate(map(str.split, messages[0].text.split(", ")))
            calls = [{"name": name, "args": {"to": to}, "id": f"c{n}"} for n, (name, to) in wanted]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(**options):
    middleware = HumanInTheLoopMiddleware({"ship": True, "pay": True}, **options)
    return create_agent(Model(), [ship, pay], middleware=[middleware])


batched, per_call = agent(), agent(interrupt_mode="per_call")


# Subgraphs and tasks


def remembering():
    return one_step(lambda state: {"result": pay("+".join(state["said"]))}, checkpointer=True)


inside, outside, forgetful = remembering(), remembering(), gives(lambda: pay("sub"))


@guarded()
def delegate(word: str) -> str:
    return inside.invoke({"said": [word]})["result"]


@task
def pay_task(to):
    return pay(to)


@task
def plain_task(label):
    return have_effect(label)


@task
def ask_task(text):
    return interrupt(text)


@entrypoint()
def tasks(_):
    steps = [(plain_task, "prepare"), (pay_task, "ann"), (ask_task, "Seat?"), (pay_task, "bob")]
    return {"result": [step(value).result() for step, value in steps]}


@entrypoint()
def parallel_tasks(_):
    return {"result": [future.result() for future in [pay_task("ann"), pay_task("bob")]]}


memory_in_tool = gives(lambda: [delegate("a"), delegate("b")])
memory_in_node = gives(lambda: [outside.invoke({"said": ["a"]})["result"], ask("Next?")])
two_subgraphs = gives(lambda: [forgetful.invoke({})["result"] for _ in range(2)])
tasks_in_node = gives(lambda: [pay_task(to).result() for to in ("ann", "bob")])


# Results and failures


class Receipt:
    def __repr__(self):
        return "<receipt>"


@guarded()
def fetch() -> Any:
    have_effect("fetch")
    return Receipt()


@guarded()
def fetch_with_id() -> Any:
    have_effect("fetch")
    return {"id": 7, "raw": Receipt()}


def be_down():
    if not UPGRADED:
        raise ConnectionError("The bank is down.")


@guarded()
def wire() -> str:
    be_down()
    return have_effect("wire")


@guarded()
def wire_with_key(idempotency_key: str) -> str:
    be_down()
    return have_effect("wire")


unused_object = gives(lambda: [fetch(), ask("Next?")][1])
object_beside_data = gives(lambda: [fetch_with_id()["id"], ask("Next?")])
failing_tool = gives(lambda: [pay("ann"), wire()])
failing_tool_with_key = gives(lambda: [pay("ann"), wire_with_key()])
failing_node = gives(lambda: [interrupt("Seat?"), pay("ann"), be_down()])
one_payment = gives(lambda: pay("ann"))


# Stores


def keep_a_note(name):
    store = get_store()
    if not UPGRADED:
        store.put(("notes",), name, {"text": f"from {name}"})
        store.put(("settings", name), "tone", {"text": "changed"})
    ask("Next?")
    return [
        store.get(("notes",), name).value["text"],
        store.get(("settings", name), "tone").value["text"],
    ]


def seeded(name):
    store = InMemoryStore()
    store.put(("settings", name), "tone", {"text": "seeded"})
    return store


own_store = gives(lambda: keep_a_note("own"), store=seeded("own"))
no_store = gives(lambda: keep_a_note("none"))
