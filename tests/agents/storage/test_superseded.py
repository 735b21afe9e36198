"""Only the checkpoints that a run can resume from are kept."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import interrupt

from agents.storage.databases import checkpoint_database
from approvals.models import Step
from tests.agents.kit import State, answer, approve, final_state, in_a_row, logs, returning
from tests.support.desk import checkpoints_of


def extend(items, updates):
    return [*items, *(item for update in updates for item in update)]


class Deltas(TypedDict, total=False):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=25)]
    never_written: Annotated[list, DeltaChannel(extend)]
    note: str


class Plain(TypedDict, total=False):
    log: Annotated[list, operator.add]
    note: str


def counting_to(last, state=State, ask_at=(), is_async=False, **options):
    def count(values):
        number = len(values["log"])
        return {"log": [interrupt("Which?") if number in ask_at else number]}

    async def count_async(values):
        return count(values)

    builder = StateGraph(state).add_node("count", count_async if is_async else count)
    builder.add_conditional_edges("count", lambda s: "count" if len(s["log"]) < last else END)
    return builder.add_edge(START, "count").compile(**options)


def bytes_stored(run):
    with checkpoint_database().session() as session:
        in_postgres = {"checkpoint_blobs": "blob", "checkpoint_writes": "blob"}
        columns = (
            {"checkpoints": "checkpoint", "writes": "value"} if session.is_sqlite else in_postgres
        )
        size = "SELECT sum(length({1})) FROM {0} WHERE thread_id = ?"
        return sum(
            session.execute(size.format(*each), str(run.thread))[0][0] or 0
            for each in columns.items()
        )


@pytest.mark.parametrize("nested", [False, True], ids=["graph", "subgraph"])
def test_a_long_run_keeps_few_checkpoints_as_it_goes_and_goes_on_from_them(desk, nested):
    child = counting_to(60, ask_at=[55])
    graph = (
        in_a_row(("outer", lambda s: {"log": child.invoke({"log": []})["log"]}))
        if nested
        else child
    )

    run = desk.start(graph, {"log": []})

    assert len(checkpoints_of(run)) <= 5
    assert final_state(desk, answer(desk, run, 55))["log"] == [*range(60)]
    assert [namespace for (namespace,) in checkpoints_of(run)] == [""] * 3


@pytest.mark.parametrize("is_async", [False, True])
def test_a_delta_channel_keeps_what_it_is_rebuilt_from(desk, is_async):
    run = desk.start(counting_to(90, Deltas, [24, 25, 26, 70], is_async), {"log": [0]})

    for number in (24, 25, 26, 70):
        run = answer(desk, run, number)

    assert final_state(desk, run)["log"] == [*range(90)]
    assert len(checkpoints_of(run)) < 30


def test_a_delta_channel_that_a_deploy_makes_plain_keeps_its_value(desk):
    def version(state):
        others = [(f"other{n}", lambda s: {"note": "busy"}) for n in range(12)]
        first, last = (lambda s: {"note": interrupt("Go?")} for _ in range(2))
        nodes = logs("a"), logs("b"), ("first", first), *others, ("last", last), logs("c")
        return in_a_row(*nodes, state=state)

    run = desk.start(version(Deltas))
    desk.add_agent(version(Plain))

    assert final_state(desk, answer(desk, answer(desk, run, "yes"), "yes"))["log"] == [
        "a",
        "b",
        "c",
    ]


def test_a_breakpoint_after_many_steps_is_still_known(desk):
    nodes = [logs(f"n{n}") for n in range(25)]
    run = desk.start(in_a_row(*nodes, interrupt_after=["n8", "n9", "n19"]))

    titles = []
    for _ in range(3):
        titles.append(desk.review(run).title)
        run = approve(desk, run)

    assert (titles, run.status) == ([f"Paused after n{n}" for n in (8, 9, 19)], "completed")


def test_a_subgraph_with_its_own_memory_keeps_it_between_runs(desk):
    child = in_a_row(logs("a"), logs("b"), logs("c"), checkpointer=True)
    name = desk.add_agent(returning(lambda: [len(child.invoke({})["log"]) for _ in range(2)]))
    run = desk.start(name)

    for _ in range(4):
        run = desk.start(name, thread=run.thread)

    assert final_state(desk, run)["result"] == [15, 15]
    assert len(checkpoints_of(run)) <= 7


def test_a_conversation_of_many_runs_is_stored_in_proportion_to_its_length(desk):
    name = desk.add_agent(
        in_a_row(("reply", lambda s: {"messages": ["y" * 500]}), state=MessagesState)
    )

    def stored_after(runs):
        chain = [desk.start(name, {"messages": ["x" * 500]})]
        for _ in range(runs - 1):
            chain.append(desk.start(name, {"messages": ["x" * 500]}, thread=chain[0].thread))
        assert [len(desk.state(run)["messages"]) for run in chain] == [*range(2, 2 * runs + 1, 2)]
        steps = Step.objects.filter(run__in=chain).values_list("patch")
        return bytes_stored(chain[0]) + len(str([*steps]))

    assert stored_after(30) < 15 * stored_after(3)
