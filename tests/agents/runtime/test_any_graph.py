"""A graph ends in the same state here as on LangGraph alone, though everything comes twice."""

import asyncio
import operator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from agents.loading.inspection import needs_event_loop
from agents.sdk.plain_json import to_json
from approvals.core.errors import Conflict
from approvals.core.runs import wakeups
from tests.agents.kit import (
    HELLO,
    State,
    agent_calling,
    final_state,
    in_a_row,
    logs,
    open_reviews,
    side_by_side,
)

SHAPES = {}


def shape(input):
    def register(build):
        SHAPES[build.__name__] = build, input
        return build

    return register


def asks(name):
    return name, lambda state: {"log": [interrupt(name)]}


@shape({"log": ["in"]})
def no_pause():
    return in_a_row(logs("a"), logs("b"))


@shape({"log": ["in"]})
def three_questions_in_a_node():
    return in_a_row(("a", lambda state: {"log": [interrupt(f"q{n}") for n in range(3)]}), asks("b"))


@shape({"log": []})
def a_question_in_a_loop():
    builder = StateGraph(State).add_node("a", lambda s: {"log": [interrupt(f"q{len(s['log'])}")]})
    builder.add_conditional_edges("a", lambda state: "a" if len(state["log"]) < 3 else END)
    return builder.add_edge(START, "a").compile()


@shape({"log": []})
def parallel_branches_that_join():
    builder = StateGraph(State).add_node(*logs("join")).add_node(*logs("c"))
    builder.add_node(*asks("a")).add_node(*asks("b")).add_edge(["a", "b", "c"], "join")
    return builder.add_edge(START, "a").add_edge(START, "b").add_edge(START, "c").compile()


@shape({"amount": 3})
def map_reduce():
    builder = StateGraph(State).add_node("each", lambda n: {"log": [interrupt(f"q{n}")]})
    builder.add_conditional_edges(START, lambda s: [Send("each", n) for n in range(s["amount"])])
    return builder.compile()


@shape({"log": ["in"]})
def subgraphs_two_deep():
    inner = in_a_row(asks("a"), logs("b"), interrupt_before=["b"])
    return in_a_row(("middle", side_by_side(("inner", inner), logs("c"))), asks("d"))


@shape({"log": []})
def subgraphs_called_from_a_node():
    children = [in_a_row(asks("a")), in_a_row(logs("b"), interrupt_after=["b"])]
    return in_a_row(("call", lambda state: {"result": [c.invoke({}) for c in children]}))


@shape({"log": []})
def a_failure_after_an_answer_that_the_graph_catches():
    child = in_a_row(("a", lambda state: {"amount": int(interrupt("a"))}))

    def careful(state):
        try:
            return child.invoke({})
        except ValueError as error:
            return {"log": [str(error), interrupt("b"), interrupt("c")]}

    return in_a_row(careful)


@shape({"log": []})
def a_handoff_to_the_parent():
    def leave(state):
        return Command(graph=Command.PARENT, goto="b", update={"note": interrupt("why")})

    builder = StateGraph(State).add_node("child", in_a_row(leave)).add_node(*asks("b"))
    return builder.add_edge(START, "child").compile()


@shape({"log": ["in"]})
def breakpoints_around_a_question():
    return in_a_row(logs("a"), asks("b"), logs("c"), interrupt_before=["b"], interrupt_after="*")


@shape({"log": []})
def async_nodes():
    async def first(state):
        return {"log": [interrupt("a"), interrupt("b")]}

    return side_by_side(first, asks("second"))


@dataclass
class AsDataclass:
    count: int = 0
    log: Annotated[list, operator.add] = field(default_factory=list)


class AsModel(BaseModel):
    count: int = 0
    log: Annotated[list, operator.add] = []


def counts():
    return "count", lambda state: {"count": state.count + len(state.log)}


@shape({"count": 2})
def dataclass_state():
    return in_a_row(asks("a"), counts(), state=AsDataclass)


@shape({"count": 2})
def pydantic_state():
    return in_a_row(asks("a"), counts(), state=AsModel, interrupt_before=["count"])


@shape({"name": "in"})
def plain_dict_state():
    return in_a_row(("a", lambda state: state | {"answer": interrupt("a")}), state=dict)


@shape({"note": "shapes"})
def a_store():
    def keep(state, runtime):
        runtime.store.put((state["note"],), "answer", {"text": interrupt("a")})

    def recall(state, runtime):
        return {"result": runtime.store.get((state["note"],), "answer").value}

    return in_a_row(keep, asks("b"), recall, store=InMemoryStore())


@shape(["a", "b"])
def functional():
    question = task(lambda name: interrupt(name), name="question")

    @entrypoint()
    def flow(names):
        return [*(f.result() for f in [question(name) for name in names]), interrupt("last")]

    return flow


@shape("a")
def functional_async():
    @task
    async def question(name):
        return interrupt(name)

    @entrypoint()
    async def flow(name):
        return entrypoint.final(value={"said": await question(name)}, save=1)

    return flow


def reviewed_agent(mode):
    @tool
    def double(number: int) -> int:
        """Double."""
        return 2 * number

    middleware = [HumanInTheLoopMiddleware({"double": True}, interrupt_mode=mode)]
    calls = [("double", {"number": 1}), ("double", {"number": 2})]
    return agent_calling([double], calls, calls[:1], middleware=middleware)


@shape(HELLO)
def batched_middleware():
    return reviewed_agent("batched")


@shape(HELLO)
def per_call_middleware():
    return reviewed_agent("per_call")


def reply_to(value):
    if isinstance(value, str):
        return f"answer to {value}"
    approval = {"type": "approve"}
    calls = value.get("action_requests")
    return {"decisions": [approval] * len(calls)} if calls else approval


async def on_langgraph_alone(graph, input):
    graph.checkpointer, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    run = graph.ainvoke if needs_event_loop(graph) else partial(asyncio.to_thread, graph.invoke)
    await run(input, config)
    while (state := graph.get_state(config)).tasks:
        resume = {pause.id: reply_to(pause.value) for pause in state.interrupts}
        await run(Command(resume=resume) if resume else None, config)
    return to_json(state.values)


def through_the_product(desk, graph, input):
    run = desk.work(desk.start(graph, input))
    while run.status == "waiting":
        review = open_reviews(run)[-1]
        is_question = review.kind == "question"
        ballot = {"verdict": "answer", "answer": reply_to(review.payload)} if is_question else {}
        desk.decide(review, **ballot)
        with pytest.raises(Conflict):
            desk.decide(review, **ballot)
        run.refresh_from_db()
        wakeups.wake(run)  # more than a second message would do: the graph really is woken
        desk.work(desk.work(run))
    return final_state(desk, run)


def without_ids(state):
    is_chat = isinstance(state, dict) and "messages" in state
    return [message | {"id": None} for message in state["messages"]] if is_chat else state


@pytest.mark.parametrize("name", SHAPES)
def test_the_final_state_is_the_one_langgraph_gives(desk, name):
    build, input = SHAPES[name]
    expected = asyncio.run(on_langgraph_alone(build(), deepcopy(input)))

    assert without_ids(through_the_product(desk, build(), input)) == without_ids(expected)
    assert expected not in (input, {}, None)
