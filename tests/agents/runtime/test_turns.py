import enum
from dataclasses import dataclass
from typing import Any, TypedDict
from uuid import uuid4

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from agents.runtime.hosted_graph import HostedGraph
from agents.sdk.host import ask_host
from agents.storage.savers import Saver
from agents.storage.serializer import serializer_for
from approvals.core.errors import Conflict
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.runs import control, leases
from approvals.models import Run
from hitl_site.sdk import guarded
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
    killed_at,
    logs,
    retry,
    returning,
    side_by_side,
)
from tests.support.desk import user


@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize(
    ("method", "call"), [("put", 1), ("put", 2), ("put", 3), ("put", 4), ("put_writes", 2)]
)
def test_a_crash_at_any_save_applies_the_input_once_and_skips_no_node(desk, method, call, after):
    with killed_at(Saver, method, call=call, after=after):
        desk.start(in_a_row(logs("a"), logs("b")), {"log": ["input"]})

    run = desk.work(Run.objects.get())

    assert final_state(desk, desk.work(run))["log"] == ["input", "a", "b"]


def test_a_message_for_a_run_that_another_worker_holds_does_nothing(desk):
    run = control.start_run(desk.add_agent(in_a_row(logs("a"))), {}, user("app", "agent"))

    theirs = leases.begin(run.pk, uuid4())
    assert (desk.work(run).status, run.lease) == ("running", 1)
    leases.let_go(theirs.lease)
    assert desk.work(run).status == "completed"


def test_a_run_that_kills_every_worker_is_stopped(desk):
    run = control.start_run(desk.add_agent(in_a_row(logs("a"))), {}, user("app", "agent"))
    for _ in range(leases.MAX_CRASHES):
        with killed_at(HostedGraph, "invoke"):
            desk.work(run)

    assert "The worker died 5 times in a row" in desk.work(run).error
    assert retry(desk, run).status == "completed"


def test_a_decision_that_comes_before_the_run_is_parked_is_not_missed(desk, bank, monkeypatch):
    park = leases.park

    def decided_first(turn):
        review = Run.objects.get().reviews.get()
        decide(review.pk, user("quick"), Ballot("approve", 1, confirm=True))
        return park(turn)

    monkeypatch.setattr(leases, "park", decided_first)

    assert (desk.start(returning(lambda: bank.pay(20))).status, bank.paid) == ("completed", [20])


def test_a_failed_run_is_retried_from_its_checkpoint(desk, bank):
    bank.after_paying = [ConnectionError("down")]
    done = []
    graph = in_a_row(("a", lambda s: done.append(1)), ("b", lambda s: {"log": [bank.record(1)]}))
    run = desk.start(graph)
    assert (run.error, "ConnectionError" in run.traceback) == ("ConnectionError: down", True)

    assert (final_state(desk, retry(desk, run))["log"], done) == (["paid 1"], [1])


def routing(route, node=lambda state: {"log": ["a"]}):
    builder = StateGraph(State).add_node("a", node).add_node(*logs("b")).add_edge(START, "a")
    return (builder.add_conditional_edges("a", route) if route else builder).compile()


def test_a_retry_after_a_routers_error_does_not_skip_the_rest(desk):
    routes = ["b", None]
    run = desk.start(routing(lambda state: routes.pop()))
    assert run.status == "failed"

    assert final_state(desk, retry(desk, run))["log"] == ["a", "b"]


async def astray(state):
    return Command(goto="nowhere")


@pytest.mark.parametrize(
    "graph",
    [
        routing(lambda state: "nowhere"),
        routing(lambda state: [Send("nowhere", {})]),
        routing(None, lambda state: Command(goto="nowhere")),
        routing(None, astray),
        returning(lambda: routing(lambda state: "nowhere").invoke({})),
    ],
    ids=["edge", "Send", "Command", "async", "subgraph"],
)
def test_routing_to_a_missing_node_fails_the_run(desk, graph):
    run = desk.start(graph)

    assert run.error == "The graph routed to 'nowhere', but it has no node of that name."
    assert retry(desk, run).status == "failed"


def test_a_run_that_routed_nowhere_goes_on_after_a_fix(desk):
    run = desk.start(routing(lambda state: "nowhere"))

    desk.add_agent(routing(lambda state: "b"))

    assert final_state(desk, retry(desk, run))["log"] == ["a", "b"]


def test_a_nodes_error_handler_still_takes_over(desk):
    builder = StateGraph(State).add_edge(START, "a")
    builder.add_node("a", lambda state: 1 / 0, error_handler=lambda state: {"log": ["handled"]})

    assert final_state(desk, desk.start(builder))["log"] == ["handled"]


def test_a_loop_without_end_fails(desk):
    run = desk.start(routing(lambda state: "a").with_config(recursion_limit=5))

    assert run.error.startswith("GraphRecursionError")


@pytest.mark.parametrize("nested", [False, True])
def test_a_deploy_that_renames_the_paused_node_stops_the_run_until_undone(desk, nested):
    def version(name):
        graph = in_a_row((name, lambda state: {"result": interrupt("Go?")}))
        return in_a_row(("child", graph)) if nested else graph

    run = desk.start(version("old"))
    desk.add_agent(version("new"))
    run = answer(desk, run, "yes")
    assert "old', which the agent no longer has" in run.error

    desk.add_agent(version("old"))

    assert final_state(desk, retry(desk, run))["result"] == "yes"


def test_cancelling_closes_reviews_and_runs_nothing(desk, bank):
    run = desk.start(returning(lambda: bank.pay(20)))
    review = desk.review(run)

    control.cancel_run(run.pk, user("reviewer"))

    with pytest.raises(Conflict, match="closed"):
        desk.decide(review)
    assert (desk.work(run).status, run.actions.get().status) == ("cancelled", "cancelled")
    assert bank.paid == []


def test_cancelling_during_a_tool_keeps_its_result_and_starts_no_other(desk, bank):
    @guarded(**SAFE)
    def slow():
        ask_host(lambda: control.cancel_run(Run.objects.get().pk, "test")).result()
        return bank.record(1)

    run = desk.start(returning(lambda: [slow(), slow()]))

    assert (run.status, run.due_at) == ("cancelled", None)
    assert (run.actions.get().result, bank.paid) == ("paid 1", [1])


def test_a_thread_carries_its_conversation_into_the_next_run(desk, bank):
    first = desk.start(agent_calling([bank.pay], [], [("pay", {"amount": 20})]), HELLO)

    second = desk.start("agent", HELLO, thread=first.thread)
    with pytest.raises(Conflict, match="still waiting"):
        desk.start("agent", HELLO, thread=first.thread)
    messages = final_state(desk, approve(desk, second))["messages"]

    assert [m["content"] for m in messages] == ["Hello", "Done", "Hello", "", "paid 20", "Done"]
    assert len(desk.state(first)["messages"]) == 2


@pytest.mark.parametrize("stops", [[], ["pay"]], ids=["gate", "breakpoint"])
def test_a_run_after_a_cancelled_one_does_not_resume_its_pause(desk, bank, stops):
    pay = ("pay", lambda state: {"log": [bank.pay(state["amount"])]})
    first = desk.start(in_a_row(pay, interrupt_before=stops), {"amount": 20})
    control.cancel_run(first.pk, "test")

    run = desk.start("agent", {"amount": 30}, thread=first.thread)
    for _ in range(1 + len(stops)):
        run = approve(desk, run)

    assert (run.status, bank.paid) == ("completed", [30])


def test_a_graphs_own_checkpointer_is_set_aside_and_left_alone(desk):
    graph = in_a_row(logs("a"), checkpointer=InMemorySaver(), interrupt_before=["a"])
    own = graph.checkpointer

    assert approve(desk, desk.start(graph)).status == "completed"
    assert (graph.checkpointer, list(own.list(None))) == (own, [])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_subgraph_without_checkpoints_runs(desk, is_async):
    async def wait(state):
        return {}

    child = in_a_row(logs("a"), logs("b"), checkpointer=False)
    run = desk.start(side_by_side(("child", child), *[wait][:is_async]))

    assert final_state(desk, run)["log"] == ["a", "b"]


class Level(enum.IntEnum):
    HIGH = 3


@dataclass
class Parcel:
    weight: int


class Typed(TypedDict, total=False):
    level: Level
    parcel: Parcel
    result: Any


def test_the_types_that_a_graph_declares_survive_a_pause(desk):
    graph = in_a_row(
        ("pack", lambda state: {"level": Level.HIGH, "parcel": Parcel(2)}),
        ("send", lambda state: {"result": [state["level"].name, state["parcel"].weight]}),
        state=Typed,
        interrupt_before=["send"],
    )

    assert final_state(desk, approve(desk, desk.start(graph)))["result"] == ["HIGH", 2]


def test_a_checkpoint_cannot_construct_a_type_that_no_graph_declared():
    assert serializer_for().loads_typed(serializer_for().dumps_typed(Parcel(2))) == {"weight": 2}


@pytest.mark.parametrize("odd", ["a\0b", "a\ud800b", float("nan"), float("inf")], ids=ascii)
def test_values_that_jsonb_refuses_do_not_jam_a_run(desk, odd):
    echo = guarded(lambda value: value)
    graph = in_a_row(
        ("make", lambda state: {"result": odd, "log": [odd]}),
        ("use", lambda state: {"note": f"{echo(state['result'])} {interrupt(state['result'])}"}),
    )

    # A checkpoint turns half a character into "?", which makes another call and a second review.
    run = approve_all(desk, desk.start(graph))

    assert final_state(desk, run)["note"].endswith(" True")
