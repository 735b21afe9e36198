"""One graph for each way to wait for a person. Each is written once, and built sync and async."""

import inspect
import operator
from typing import Annotated, TypedDict

import books
import fuse
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from hitl_site.sdk import ActionRejected, guarded

fuse.install()


class State(TypedDict, total=False):
    case: str
    log: Annotated[list, operator.add]
    note: str


class Inner(TypedDict, total=False):
    case: str


def transfer(case, label, amount, key=None):
    fuse.point("before an effect")
    books.write(case, "effect", label, amount=amount, key=key)
    fuse.point("after an effect")
    return f"paid {amount}"


HARMLESS = {"cost": "args.amount", "reversibility": "reversible", "impact": "internal"}


@guarded(**HARMLESS)
def pay(case: str, label: str, amount: int) -> str:
    return transfer(case, label, amount)


@guarded(**HARMLESS)
def pay_with_key(case: str, label: str, amount: int, idempotency_key: str) -> str:
    return transfer(case, label, amount, idempotency_key)


@guarded(**HARMLESS)
async def pay_async(case: str, label: str, amount: int) -> str:
    return transfer(case, label, amount)


@guarded(**HARMLESS)
async def pay_with_key_async(case: str, label: str, amount: int, idempotency_key: str) -> str:
    return transfer(case, label, amount, idempotency_key)


def without_loop(node):
    def run(state):
        try:
            node(state).send(None)
        except StopIteration as finished:
            return finished.value
        raise AssertionError("The node needed an event loop.")

    return run


class Builder:
    def __init__(self, *, is_async):
        self.node = (lambda node: node) if is_async else without_loop
        self.pay = pay_async if is_async else pay
        self.pay_with_key = pay_with_key_async if is_async else pay_with_key

    def chain(self, state=State, **nodes):
        graph = StateGraph(state).add_sequence([(k, self.node(v)) for k, v in nodes.items()])
        return graph.add_edge(START, next(iter(nodes)))

    def unkeyed(self):
        return self.chain(pay=paying(self.pay, free=0, first=240, second=240)).compile()

    def keyed(self):
        return self.chain(pay=paying(self.pay_with_key, free=0, first=240, second=240)).compile()

    def questions(self):
        return self.chain(two=asking("colour", "size"), one=asking("shape")).compile()

    def state_edits(self):
        nodes = {"draft": passing("draft"), "pay": paying(self.pay, edited=240)}
        return self.chain(**nodes, ask=asking("weight"), read=reading).compile()

    def breakpoints(self):
        graph = self.chain(a=passing("a"), b=passing("b"), c=passing("c"), read=reading)
        return graph.compile(interrupt_before=["b", "c"], interrupt_after=["read"])

    def branches(self):
        async def quietly(state):
            await passing("inner")(state)

        inner = self.chain(Inner, inner=quietly).compile(interrupt_before=["inner"])
        graph = self.chain(pay=paying(self.pay, beside=240))
        graph.add_node("ask", self.node(asking("colour"))).add_edge(START, "ask")
        return graph.add_node("sub", inner).add_edge(START, "sub").compile()


def paying(tool, **amounts):
    async def node(state):
        log = []
        for label, amount in amounts.items():
            try:
                result = tool(state["case"], label, amount)
                log.append(await result if inspect.isawaitable(result) else result)
            except ActionRejected:
                log.append(f"{label} refused")
        return {"log": log}

    return node


def asking(*questions):
    async def node(state):
        return {"log": [f"{question}: {interrupt(question)}" for question in questions]}

    return node


def passing(name):
    async def node(state):
        books.write(state["case"], "passed", name)
        return {"log": [name]}

    return node


async def reading(state):
    return {"log": [f"note: {state.get('note')}"]}


for _name in ("unkeyed", "keyed", "questions", "state_edits", "breakpoints", "branches"):
    globals()[_name] = getattr(Builder(is_async=False), _name)()
    globals()[f"{_name}_async"] = getattr(Builder(is_async=True), _name)()
