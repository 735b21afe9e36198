"""Parts for building small graphs in tests."""

import operator
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from approvals.core.runs import control
from approvals.models import Review
from hitl_site.sdk import guarded
from tests.support.desk import user

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
SAFE = {"reversibility": "reversible", "impact": "internal"}


class State(TypedDict, total=False):
    amount: int
    note: str
    result: Any
    log: Annotated[list, operator.add]


def in_a_row(*nodes, state=State, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, _name(nodes[0])).compile(**options)


def side_by_side(*nodes, state=State, **options):
    builder = StateGraph(state)
    for node in nodes:
        builder.add_node(_name(node), node[1] if isinstance(node, tuple) else node)
        builder.add_edge(START, _name(node))
    return builder.compile(**options)


def _name(node):
    return node[0] if isinstance(node, tuple) else node.__name__


def returning(call, **options):
    """A graph of one node, whose result is that of `call()`."""
    return in_a_row(("only", lambda state: {"result": call()}), **options)


def logs(name):
    return name, lambda state: {"log": [name]}


class Bank:
    """Guarded functions, and the payments that they really made."""

    def __init__(self):
        self.paid, self.keys, self.after_paying = [], [], []

        @guarded(cost="args.amount")
        def pay(amount: int) -> str:
            """Pay."""
            return self.record(amount)

        @guarded(cost="args.amount")
        def pay_with_key(amount: int, idempotency_key: str) -> str:
            """Pay, safely twice."""
            self.keys.append(idempotency_key)
            return self.record(amount)

        self.pay, self.pay_with_key = pay, pay_with_key

    def record(self, amount):
        self.paid.append(amount)
        if self.after_paying:
            raise self.after_paying.pop(0)
        return f"paid {amount}"


class ScriptedModel(BaseChatModel):
    """Makes one turn's calls after another, reusing its ids as some models do, then ends."""

    turns: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        turn = sum(message.type == "ai" for message in messages)
        wanted = self.turns[turn] if turn < len(self.turns) else []
        calls = [{"name": n, "args": a, "id": f"call_{i}"} for i, (n, a) in enumerate(wanted)]
        reply = AIMessage("" if calls else "Done", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent_calling(tools, *turns, **options):
    """Each turn is a list of (tool name, arguments)."""
    return create_agent(ScriptedModel(turns=list(turns)), tools, **options)


def tool_results(state):
    return [message["content"] for message in state["messages"] if message["type"] == "tool"]


def open_reviews(run):
    assert run.status != "failed", run.traceback
    return list(Review.objects.open().filter(run=run))


def answer(desk, run, value, **ballot):
    return desk.decide(desk.review(run), "answer", answer=value, **ballot)


def approve(desk, run, **ballot):
    return desk.decide(desk.review(run), **ballot)


def approve_all(desk, run):
    """And answer each question with true."""
    while reviews := open_reviews(run):
        answering = {"verdict": "answer", "answer": True} if reviews[-1].kind == "question" else {}
        run = desk.decide(reviews[-1], **answering)
    return run


def say_same(desk, run):
    return desk.decide(desk.review(run), "same")


def drifting(*values):
    """Gives each value in turn, and the last for ever: a model's reply, or an outside queue."""
    left = list(values)
    return lambda: left.pop(0) if left[1:] else left[0]


def tool_node_calling(tool, *amounts):
    """A model that makes these calls once, and a ToolNode that runs them as one task."""
    calls = [{"name": tool.__name__, "args": {"amount": n}, "id": f"c{n}"} for n in amounts]

    def model(state):
        return {"messages": [AIMessage("", tool_calls=[] if state["messages"][1:] else calls)]}

    return in_a_row(model, ("tools", ToolNode([tool])), state=MessagesState)


def retry(desk, run):
    return desk.work(control.retry_run(run.pk, user("reviewer")))


def final_state(desk, run):
    assert run.status == "completed", (run.status, run.traceback)
    return desk.state(run)


class Killed(BaseException):
    """Stands for SIGKILL: nothing in the product catches it."""


@contextmanager
def killed_at(owner, name, *, call=1, after=False):
    """Expect the worker to die on the given call of a function, before or after its work."""
    real, calls = getattr(owner, name), []

    def dying(*args, **kwargs):
        calls.append(1)
        if len(calls) < call:
            return real(*args, **kwargs)
        if after and len(calls) == call:
            real(*args, **kwargs)
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, dying)
        with pytest.raises(Killed):
            yield
