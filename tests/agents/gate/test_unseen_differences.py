"""What a call is given besides its shown arguments also says which call it is."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from email import message_from_string
from functools import cache, partial
from itertools import count
from typing import Annotated

import httpx
import pytest
from deepagents import create_deep_agent
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, tool
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.runtime import get_runtime
from langgraph.types import interrupt

from hitl_site.sdk import ReviewMiddleware, ask, guarded
from tests.agents.kit import (
    HELLO,
    ScriptedModel,
    State,
    agent_calling,
    answer,
    approve,
    approve_all,
    drifting,
    final_state,
    in_a_row,
    returning,
    say_same,
)
from tests.support.pages import open_page

DONE = []


@pytest.fixture(autouse=True)
def done():
    DONE.clear()
    return DONE


class Order:
    def __init__(self, id):
        self.id = id


@dataclass
class Context:
    order: str


@guarded
def refund(order: str):
    """Refund an order."""
    DONE.append(order)
    return f"refunded {order}"


def refund_unshown(order):
    DONE.append(order)
    return f"refunded {order}"


def with_context(id):
    builder = StateGraph(State, context_schema=Context)
    builder.add_node("pay", lambda _: {"result": refund(get_runtime().context.order)})
    return builder.add_edge(START, "pay").compile().invoke({}, context=Context(id))["result"]


def with_config(id):
    def pay(state, config: RunnableConfig):
        return {"result": refund(config["configurable"]["order"])}

    return in_a_row(pay).invoke({}, {"configurable": {"order": id}})["result"]


def closing_over(value, order_in):
    return task(lambda: refund(order_in(value)))().result()


def agent_for(id):
    return agent_calling([refund], [("refund", {"order": id})], name=id)


@guarded
def by_injection(order: Annotated[Order, InjectedToolArg]):
    return refund_unshown(order.id)


@guarded
def by_client(client: Annotated[httpx.Client, InjectedToolArg]):
    return refund_unshown(client.headers["Order"])


@guarded
@tool
def by_config(config: RunnableConfig):
    """Refund the order in hand."""
    return refund_unshown(config["configurable"]["order"])


@guarded
@tool
def by_state(state: Annotated[dict, InjectedState]):
    """Refund the order in hand."""
    return refund_unshown(state["order"])


WAYS = {
    "task's object": lambda id: task(lambda order: refund(order.id))(Order(id)).result(),
    "task's closure": lambda id: task(lambda: refund(id))().result(),
    "task's client": lambda id: closing_over(
        httpx.Client(headers={"Order": id}), lambda client: client.headers["Order"]
    ),
    "task's prompt": lambda id: closing_over(
        PromptTemplate.from_template(id), lambda prompt: prompt.format()
    ),
    "task's mail": lambda id: task(lambda mail: refund(mail["Order"]))(
        message_from_string(f"Order: {id}")
    ).result(),
    "task's default": lambda id: task(lambda order=id: refund(order))().result(),
    "subgraph's closure": lambda id: returning(lambda: refund(id)).invoke({})["result"],
    "subgraph's partial": lambda id: returning(partial(refund, id)).invoke({})["result"],
    "subgraph's config": with_config,
    "subgraph's context": with_context,
    "agent's name": lambda id: agent_for(id).invoke(HELLO)["messages"][-2].content,
    "injected object": lambda id: by_injection(Order(id)),
    "injected client": lambda id: by_client(httpx.Client(headers={"Order": id})),
    "tool's config": lambda id: by_config.invoke({}, {"configurable": {"order": id}}),
    "tool's state": lambda id: by_state.invoke({"state": {"order": id}}),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_order_that_takes_anothers_place_is_not_given_its_result(desk, done, way):
    def node():
        results = {id: WAYS[way](id) for id in "AB" if id not in DONE}
        return results["B"]

    run = approve_all(desk, desk.start(returning(node)))

    assert (final_state(desk, run)["result"], done) == ("refunded B", ["A", "B"])


@pytest.mark.parametrize("way", WAYS)
def test_the_same_order_is_asked_about_once(desk, done, way):
    run = approve_all(desk, desk.start(returning(lambda: [WAYS[way]("A"), ask("More?")])))

    assert (run.status, done, run.reviews.count()) == ("completed", ["A"], 2)


def test_a_person_is_told_that_something_unseen_differs_and_may_say_it_does_not_matter(desk, done):
    traces = count()

    def node():
        return by_config.invoke({}, {"configurable": {"order": "A", "trace": next(traces)}})

    run = approve(desk, desk.start(returning(node)))
    assert "not shown here differs" in open_page(desk.review(run)).text_of(".earlier")

    assert (say_same(desk, run).status, done) == ("completed", ["A"])


def at_a_time_today(id):
    now = datetime.now(UTC)
    hours = [(now.hour + ahead) % 24 for ahead in (3, 5)]
    slots = {f"{now:%Y-%m-%d} {hour:02}:00": order for hour, order in zip(hours, "AB", strict=True)}
    slot = next(slot for slot, order in slots.items() if order == id)
    return task(lambda: refund(slots[slot]))().result()


def noting_it_on_the_order(id):
    order = [id]
    return task(lambda: [refund(order[0]), order.append("refunded")][0])().result()


@pytest.mark.parametrize("handle", [at_a_time_today, noting_it_on_the_order])
def test_what_only_resembles_the_clock_or_a_tally_still_counts(desk, done, handle):
    graph = returning(lambda: {id: handle(id) for id in "AB" if id not in DONE}["B"])

    run = approve_all(desk, desk.start(graph))

    assert (final_state(desk, run)["result"], done) == ("refunded B", ["A", "B"])


def test_a_yes_in_a_task_is_not_given_for_another_object(desk, done):
    handle = task(lambda order: interrupt("Refund this order?") and DONE.append(order.id))
    first = drifting("A", "B")

    run = answer(desk, desk.start(returning(lambda: handle(Order(first())).result())), True)

    assert (run.status, done) == ("waiting", [])


@pytest.mark.parametrize("keeping", [cache, lambda build: build], ids=["cached", "built anew"])
def test_an_agent_that_a_node_builds_is_found_again(desk, done, keeping):
    @keeping
    def build():
        model = ScriptedModel(turns=[[("refund", {"order": "A"})], [("refund", {"order": "B"})]])
        return create_deep_agent(model, [refund], middleware=[ReviewMiddleware()])

    run = approve_all(desk, desk.start(returning(lambda: len(build().invoke(HELLO)["messages"]))))

    assert (run.status, done, run.reviews.count()) == ("completed", ["A", "B"], 2)


class Client:
    def __init__(self):
        self.requests = 0

    def send(self, order):
        self.requests += 1
        DONE.append(order)


@cache
def shared_client():
    return Client()


def note_progress():
    progress = []
    step = task(lambda order: progress.append(refund(order)))
    return [step(order).result() for order in "AB"]


def tell_the_time(wording):
    turns = [[("refund", {"order": order})] for order in "AB"]
    prompt = f"It is {wording(datetime.now(UTC))}."
    return len(agent_calling([refund], *turns, system_prompt=prompt).invoke(HELLO)["messages"])


def keep_time():
    began = time.time(), time.monotonic(), datetime.now(UTC)
    return [task(lambda order: began and refund(order))(order).result() for order in "AB"]


@guarded
def send(client: Annotated[Client, InjectedToolArg], order: str):
    client.send(order)


def share_a_client():
    return [send(shared_client(), order) for order in "AB"]


@pytest.mark.parametrize(
    "node",
    [
        note_progress,
        partial(tell_the_time, str),
        partial(tell_the_time, datetime.isoformat),
        partial(tell_the_time, lambda now: f"{now:%A, %B %d, %Y at %I:%M:%S %p}"),
        keep_time,
        share_a_client,
    ],
)
def test_what_changes_by_itself_troubles_nobody(desk, done, node):
    run = approve(desk, approve(desk, desk.start(returning(node))))

    assert (run.status, done) == ("completed", ["A", "B"])


def test_nor_does_an_edit_of_the_state_that_a_task_closes_over(desk, done):
    def node(state):
        task(lambda: refund(state["note"]))().result()
        ask("More?")

    run = approve(desk, desk.start(in_a_row(node), {"note": "A"}))

    assert (answer(desk, run, "no", state={"amount": 1}).status, done) == ("completed", ["A"])


class Shop:
    def __init__(self):
        self.client, self.refunded, self.cart = Client(), [], []

    def add(self, item):
        self.cart.append(item)

    @guarded
    def refund(self, order: str):
        self.refunded.append(order)
        self.client.send(order)

    @guarded
    def check_out(self):
        DONE.extend(self.cart)


def test_what_a_shared_object_only_counts_does_not_make_a_call_new(desk, done):
    shop = Shop()
    name = desk.add_agent(in_a_row(("pay", lambda s: shop.refund(s["note"]) or (ask("?") and {}))))
    first = approve(desk, desk.start(name, {"note": "A"}))
    approve(desk, desk.start(name, {"note": "B"}))

    assert (answer(desk, first, "yes").status, done) == ("completed", ["A", "B"])


def test_what_it_also_reads_does_and_nobody_has_to_approve_for_ever(desk, done):
    shop = Shop()
    run = desk.start(returning(lambda: shop.add("hat") or shop.check_out()))

    run = approve(desk, approve(desk, run))

    assert ("approved twice and has not run" in run.error, done) == (True, [])
    assert not run.reviews.open().exists()
