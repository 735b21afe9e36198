"""Ordinary code catches errors, retries and runs things side by side. A pause gets through it."""

import asyncio
from contextlib import suppress

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import CachePolicy, Command, Interrupt, interrupt

from hitl_site.sdk import ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    State,
    agent_calling,
    answer,
    approve,
    approve_all,
    final_state,
    in_a_row,
    logs,
    open_reviews,
    returning,
)


@pytest.fixture(params=["interrupt", "ask", "guarded call", "subgraph", "task", "breakpoint"])
def wait(request, bank):
    child = returning(lambda: interrupt("Go?"))
    stopping = returning(lambda: True, interrupt_before=["only"])
    return {
        "interrupt": lambda: interrupt("Go?"),
        "ask": lambda: ask("Go?"),
        "guarded call": lambda: bool(bank.pay(20)),
        "subgraph": lambda: child.invoke({})["result"],
        "task": lambda: task(lambda: interrupt("Go?"), name="job")().result(),
        "breakpoint": lambda: stopping.invoke({})["result"],
    }[request.param]


def ends_after_one_review(desk, run):
    assert run.status == "waiting", run.traceback
    run = approve_all(desk, run)
    return run.reviews.count() == 1 and final_state(desk, run)["result"] is True


def test_except_exception_does_not_see_a_pause(desk, wait):
    fell_back = []

    def careless():
        try:
            return wait()
        except Exception:
            fell_back.append(True)

    assert ends_after_one_review(desk, desk.start(returning(careless)))
    assert fell_back == []


def test_a_node_that_catches_everything_still_waits_and_starts_nothing_else(desk, wait):
    fell_back = []
    fall_back = guarded(**SAFE)(lambda: fell_back.append(True))

    def careless():
        try:
            return wait()
        except BaseException:
            return fall_back()

    assert ends_after_one_review(desk, desk.start(returning(careless)))
    assert fell_back == []


@pytest.mark.parametrize("wrapper", ["with_retry", "with_fallbacks"])
def test_a_runnable_does_not_take_a_pause_for_a_failure(desk, wait, wrapper):
    waiting = RunnableLambda(lambda _: wait())
    others = [[RunnableLambda(lambda _: "fell back")]] if wrapper == "with_fallbacks" else []
    wrapped = getattr(waiting, wrapper)(*others)

    assert ends_after_one_review(desk, desk.start(returning(lambda: wrapped.invoke(1))))


def test_a_clean_up_waits_for_what_it_cleans_up_after(desk, bank):
    unlock = guarded(**SAFE)(lambda: bank.record("unlock"))

    def work():
        try:
            bank.pay(20)
        finally:
            unlock()

    assert (approve(desk, desk.start(returning(work))).status, bank.paid) == (
        "completed",
        [20, "unlock"],
    )


@pytest.mark.parametrize("together", ["TaskGroup", "gather", "gather with exceptions"])
def test_parallel_async_calls_get_one_review_each(desk, bank, together):
    @guarded
    async def pay(amount: int):
        return bank.record(amount)

    report = guarded(**SAFE)(lambda paid: bank.record(f"{paid} paid"))

    async def node(state):
        if together == "TaskGroup":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(pay(amount)) for amount in (1, 2)]
            results = [done.result() for done in tasks]
        else:
            results = await asyncio.gather(pay(1), pay(2), return_exceptions="with" in together)
        report(sum(isinstance(result, str) for result in results))

    run = desk.start(in_a_row(node))
    assert len(open_reviews(run)) == 2
    run = approve_all(desk, run)

    assert (run.status, run.reviews.count(), bank.paid) == ("completed", 2, [2, 1, "2 paid"])


def test_a_cached_node_asks_in_every_run(desk, wait):
    builder = StateGraph(State).add_edge(START, "only")
    builder.add_node("only", lambda state: {"result": wait()}, cache_policy=CachePolicy())
    name = desk.add_agent(builder.compile(cache=InMemoryCache()))

    assert ends_after_one_review(desk, desk.start(name))
    assert ends_after_one_review(desk, desk.start(name))


def test_a_node_that_asks_nobody_is_still_cached(desk, bank):
    builder = StateGraph(State).add_edge(START, "only")
    builder.add_node("only", lambda state: {"result": bank.record(1)}, cache_policy=CachePolicy())
    name = desk.add_agent(builder.compile(cache=InMemoryCache()))

    assert ([desk.start(name).status for _ in "ab"], bank.paid) == (["completed"] * 2, [1])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_hand_off_waits_for_the_call_beside_it(desk, bank, is_async):
    @tool
    def to_billing() -> Command:
        """Hand the customer to billing."""
        return Command(goto="billing", graph=Command.PARENT)

    def billing(state):
        return {"messages": [AIMessage("Billing here")]}

    async def billing_async(state):
        return billing(state)

    front = agent_calling([bank.pay, to_billing], [("pay", {"amount": 5}), ("to_billing", {})])
    builder = StateGraph(MessagesState).add_edge(START, "front")
    builder.add_node("front", front, destinations=("billing",))
    builder.add_node("billing", billing_async if is_async else billing)

    run = approve(desk, desk.start(builder, HELLO))

    assert (final_state(desk, run)["messages"][-1]["content"], bank.paid) == ("Billing here", [5])


@pytest.mark.parametrize("own", ["thread", "checkpointer", "no checkpoints"])
def test_a_subgraph_that_cannot_wait_fails_the_run_with_the_remedy(desk, bank, wait, own):
    checkpointer = {"thread": None, "checkpointer": InMemorySaver(), "no checkpoints": False}[own]
    child = returning(wait, checkpointer=checkpointer)
    config = {} if own == "no checkpoints" else {"configurable": {"thread_id": "mine"}}

    def careless():
        with suppress(Exception):
            child.invoke({}, config)

    run = desk.start(returning(careless))

    assert "without a thread_id of its own" in run.error
    assert (bank.paid, run.reviews.open().count()) == ([], 0)


def test_a_node_may_pass_on_the_question_of_a_graph_that_it_runs_itself(desk):
    def relay():
        child = returning(lambda: interrupt("Colour?"), checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "mine"}}
        (asked,) = child.invoke({}, config)["__interrupt__"]
        return child.invoke(Command(resume=interrupt(asked.value)), config)["result"]

    assert final_state(desk, answer(desk, desk.start(returning(relay)), "red"))["result"] == "red"


def test_an_interrupt_from_a_remote_graph_is_answered_under_its_id(desk):
    id = "a" * 32

    def remote(state, config):
        with suppress(KeyError):
            return {"result": config["configurable"]["__pregel_resume_map"][id]}
        raise GraphInterrupt([Interrupt("Colour?", id)])

    run = desk.start(in_a_row(remote, logs("after")))
    assert desk.review(run).prompt == "Colour?"

    assert final_state(desk, answer(desk, run, "red")) == {"result": "red", "log": ["after"]}
