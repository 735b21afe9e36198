import pytest
from langchain_core.tools import tool
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from agents.runtime import driver
from agents.runtime.hosted_graph import HostedGraph
from approvals.models import Run
from tests.agents.kit import (
    HELLO,
    State,
    agent_calling,
    approve,
    final_state,
    in_a_row,
    killed_at,
    logs,
    open_reviews,
    returning,
    side_by_side,
)


def prompts_until_the_end(desk, run):
    prompts = []
    while run.status == "waiting":
        prompts.append(desk.review(desk.work(run)).prompt)
        run = approve(desk, run)
    assert run.status == "completed", run.traceback
    return prompts


@pytest.mark.parametrize("nested", [False, True], ids=["root", "subgraph"])
@pytest.mark.parametrize(
    ("stops", "prompts"),
    [
        ({"interrupt_before": ["a"]}, ["before a"]),
        ({"interrupt_after": ["b"]}, ["after b"]),
        ({"interrupt_before": "*"}, ["before a", "before b"]),
        ({"interrupt_after": "*"}, ["after a", "after b"]),
        ({"interrupt_after": ["a"], "interrupt_before": ["b"]}, ["after a and before b"]),
    ],
    ids=str,
)
def test_each_breakpoint_is_one_review(desk, nested, stops, prompts):
    graph = in_a_row(logs("a"), logs("b"), **stops)
    run = desk.start(in_a_row(("child", graph)) if nested else graph)

    assert prompts_until_the_end(desk, run) == [f"Paused {prompt}" for prompt in prompts]
    assert desk.state(run)["log"] == ["a", "b"]


@pytest.fixture
def child(bank):
    pay = ("pay", lambda state: {"result": bank.record(1)})
    return lambda **options: in_a_row(logs("check"), pay, interrupt_before=["pay"], **options)


def named_in_a_node(child):
    graph = child()
    return returning(lambda: graph.invoke({"note": "in"}))


def built_in_a_node(child):
    return returning(lambda: child().invoke({"note": "in"}))


def second_in_a_node(child):
    first, second = in_a_row(logs("first")), child()
    return returning(lambda: [first.invoke({}), second.invoke({"note": "in"})])


def awaited_in_a_node(child):
    async def node(state):
        return await child().ainvoke({"note": "in"})

    return in_a_row(node)


def with_its_own_history(child):
    return returning(lambda: child(checkpointer=True).invoke({"note": "in"}))


def called_by_a_tool(child):
    @tool
    def delegate() -> str:
        """Delegate."""
        return child().invoke({"note": "in"})["result"]

    return agent_calling([delegate], [("delegate", {})])


def called_by_an_entrypoint(child):
    return entrypoint()(lambda input: child().invoke({"note": "in"}))


@pytest.mark.parametrize(
    "parent",
    [
        named_in_a_node,
        built_in_a_node,
        second_in_a_node,
        awaited_in_a_node,
        with_its_own_history,
        called_by_a_tool,
        called_by_an_entrypoint,
    ],
)
def test_a_breakpoint_in_a_called_subgraph_survives_a_crash(desk, bank, child, parent):
    with killed_at(driver, "ask_about"):
        desk.start(parent(child), HELLO)

    run = desk.work(Run.objects.get())
    review = desk.review(run)

    assert (review.prompt, review.subgraph_state["note"]) == ("Paused before pay", "in")
    assert bank.paid == []
    assert (desk.decide(review).status, bank.paid) == ("completed", [1])


def test_a_breakpoint_before_sent_branches_of_a_subgraph_is_one_review(desk):
    builder = StateGraph(State).add_node("each", lambda number: {"log": [number]})
    builder.add_conditional_edges(START, lambda state: [Send("each", 1), Send("each", 2)])

    run = desk.start(in_a_row(("child", builder.compile(interrupt_before=["each"]))))

    assert prompts_until_the_end(desk, run) == ["Paused before each"]


@pytest.mark.parametrize("after", [False, True], ids=["before waking", "after waking"])
def test_one_release_passes_one_breakpoint_even_after_a_crash(desk, after):
    run = desk.start(in_a_row(logs("a"), logs("b"), interrupt_before="*"))
    with killed_at(HostedGraph, "invoke", after=after):
        approve(desk, run)

    run = desk.work(run)

    assert (desk.review(run).prompt, desk.state(run)["log"]) == ("Paused before b", ["a"])


def test_waking_a_gate_does_not_pass_a_breakpoint_beside_it(desk, bank, child):
    run = desk.start(side_by_side(("child", child()), ("gate", lambda s: {"log": [bank.pay(20)]})))
    reviews = {review.kind: review for review in open_reviews(run)}

    assert (desk.decide(reviews["approval"]).status, bank.paid) == ("waiting", [])

    assert desk.decide(reviews["breakpoint"]).status == "completed"
    assert sorted(bank.paid) == [1, 20]


def test_a_released_breakpoint_does_not_approve_the_call_behind_it(desk, bank):
    run = approve(desk, desk.start(returning(lambda: bank.pay(20), interrupt_before=["only"])))

    assert (desk.review(run).kind, bank.paid) == ("approval", [])
    assert (approve(desk, run).status, bank.paid) == ("completed", [20])


@pytest.mark.parametrize(
    ("ballot", "seen"),
    [({}, [1, None]), ({"verdict": "reject", "reason": "Too dear"}, [0, "Too dear"])],
    ids=["approve", "reject"],
)
def test_the_policy_can_turn_a_verdict_into_state(desk, ballot, seen):
    verdicts = "{approve: {amount: 1}, reject: {amount: 0}, reason_key: note}"
    desk.publish(f"agents: {{agent: {{breakpoint: {verdicts}}}}}")
    act = ("act", lambda state: {"result": [state["amount"], state.get("note")]})

    run = approve(desk, desk.start(in_a_row(act, interrupt_before=["act"])), **ballot)

    assert final_state(desk, run)["result"] == seen


def test_a_verdict_that_the_state_cannot_hold_does_not_let_the_graph_go_on(desk, bank, child):
    desk.publish("agents: {agent: {breakpoint: {reject: {misspelt: 0}}}}")

    run = desk.decide(desk.review(desk.start(child())), "reject", reason="No")

    assert (run.status, bank.paid) == ("cancelled", [])
    assert "no state key 'misspelt'" in run.error


def test_the_policys_verdicts_leave_a_subgraphs_breakpoint_decidable(desk, bank, child):
    desk.publish("agents: {agent: {breakpoint: {approve: {amount: 1}, reject: {amount: 0}}}}")
    name = desk.add_agent(in_a_row(("child", child())))

    assert approve(desk, desk.start(name), verdict="reject", reason="No").status == "cancelled"
    assert (approve(desk, desk.start(name)).status, bank.paid) == ("completed", [1])
