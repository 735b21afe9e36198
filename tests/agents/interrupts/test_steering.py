"""What a person decides at a breakpoint chooses where the graph goes."""

import operator
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from agents.runtime.hosted_graph import HostedGraph
from approvals.core import policies
from tests.agents.kit import approve, final_state, killed_at, logs
from tests.support.desk import user
from tests.support.pages import open_page


class Letter(TypedDict, total=False):
    decision: str
    to: list
    log: Annotated[list, operator.add]


def choose(state):
    return state.get("decision", "send")


async def choose_async(state):
    return choose(state)


def letters(edge=choose, state=Letter, **options):
    builder = StateGraph(state, **options)
    for name in ("draft", "send", "discard"):
        builder.add_node(name, lambda state, name=name: {"log": [name]})
    return builder.add_edge(START, "draft").add_conditional_edges("draft", edge)


@pytest.mark.parametrize("edge", [choose, choose_async])
@pytest.mark.parametrize("stop", [{"interrupt_after": ["draft"]}, {"interrupt_before": ["send"]}])
@pytest.mark.parametrize(
    ("decision", "log"), [("discard", ["draft", "discard"]), ("__end__", ["draft"])]
)
def test_an_edit_chooses_the_edge_again(desk, edge, stop, decision, log):
    run = approve(desk, desk.start(letters(edge).compile(**stop)), state={"decision": decision})

    assert final_state(desk, run) == {"decision": decision, "log": log}


def test_so_it_does_where_the_state_is_a_plain_dict(desk):
    run = desk.start(letters(state=dict).compile(interrupt_after=["draft"]))

    run = approve(desk, run, state={"decision": "discard"})

    assert final_state(desk, run) == {"log": ["discard"]}


@pytest.mark.parametrize(("verdict", "taken"), [("approve", "send"), ("reject", "discard")])
def test_so_does_a_verdict(desk, verdict, taken):
    verdicts = "{approve: {decision: send}, reject: {decision: discard}, reason_key: missing}"
    desk.publish(f"agents: {{agent: {{breakpoint: {verdicts}}}}}")
    run = desk.start(letters().compile(interrupt_after=["draft"]))

    run = approve(desk, run, verdict=verdict, reason="Rude")

    assert final_state(desk, run)["log"] == ["draft", taken]


def test_an_edge_that_had_ended_the_graph_is_chosen_again_too(desk):
    run = desk.start(letters().compile(interrupt_after=["draft"]), {"decision": "__end__"})

    assert final_state(desk, approve(desk, run, state={"decision": "send"}))["log"][-1] == "send"


def test_an_edit_does_not_route_past_another_breakpoint(desk):
    graph = letters().compile(interrupt_before=["send", "discard"])

    run = approve(desk, desk.start(graph, {"decision": "discard"}), state={"decision": "send"})

    assert (desk.review(run).prompt, desk.state(run)["log"]) == ("Paused before send", ["draft"])
    assert final_state(desk, approve(desk, run))["log"] == ["draft", "send"]


def test_what_else_was_scheduled_still_runs(desk):
    builder = letters().add_node(*logs("file")).add_node(*logs("copy")).add_edge("draft", "file")
    builder.add_node("side", lambda state: Command(goto="copy")).add_edge(START, "side")

    run = desk.start(builder.compile(interrupt_after=["draft"]))
    run = approve(desk, run, state={"decision": "discard", "log": []})

    assert sorted(final_state(desk, run)["log"]) == ["copy", "discard", "file"]


def test_sent_branches_are_made_from_the_edited_state(desk):
    builder = StateGraph(Letter).add_node("mail", lambda to: {"log": [to]})
    builder.add_conditional_edges(START, lambda state: [Send("mail", to) for to in state["to"]])

    run = desk.start(builder.compile(interrupt_before=["mail"]), {"to": ["ann", "bob", "bob"]})
    run = approve(desk, run, state={"to": ["bob", "cy", "cy"]})

    assert final_state(desk, run)["log"] == ["bob", "cy", "cy"]


@dataclass
class Office:
    prefix: str = "dis"


def test_an_edge_has_the_runs_context(desk):
    def edge(state, runtime: Runtime):
        return runtime.context.prefix + state["decision"] if "decision" in state else "send"

    run = desk.start(letters(edge, context_schema=Office).compile(interrupt_after=["draft"]))

    assert final_state(desk, approve(desk, run, state={"decision": "card"}))["log"][-1] == "discard"


def test_an_edit_that_leads_nowhere_leaves_the_review_open(desk):
    run = desk.start(letters().compile(interrupt_after=["draft"]))

    run = approve(desk, run, state={"decision": "shred"})

    assert "shred" in desk.review(run).problem
    assert desk.state(run)["log"] == ["draft"]


def test_the_route_outlasts_a_crash(desk):
    run = desk.start(letters().compile(interrupt_after=["draft"]))
    with killed_at(HostedGraph, "invoke"):
        approve(desk, run, state={"decision": "discard"})

    assert final_state(desk, desk.work(run))["log"] == ["draft", "discard"]


class Refund(TypedDict, total=False):
    pending_approval: dict
    approval_decision: Literal["approved", "rejected"]
    why: str
    outcome: str


@pytest.fixture
def refunds():
    pending = {"tool": "issue_refund", "args": {"order": "A1", "amount": 240}}
    builder = StateGraph(Refund).add_node("propose", lambda state: {"pending_approval": pending})
    builder.add_node("execute", lambda state: {"outcome": state["approval_decision"]})
    builder.add_edge(START, "propose").add_edge("propose", "execute")
    return builder.compile(interrupt_before=["execute"])


def test_a_breakpoint_that_stands_for_an_approval_says_what_is_pending(desk, refunds):
    review = desk.review(desk.start(refunds))

    assert "amount 240" in open_page("/").text_of(".row .title")
    assert "issue_refund" in open_page(review).text_of(".request")


def test_continuing_without_the_verdicts_key_asks_again(desk, refunds):
    run = approve(desk, desk.start(refunds))
    assert "reads approval_decision" in desk.review(run).problem

    run = approve(desk, run, state={"approval_decision": "approved"})

    assert final_state(desk, run)["outcome"] == "approved"


def test_an_admin_picks_the_verdicts_keys_on_the_page(desk, refunds):
    name = desk.add_agent(refunds)
    first, second = desk.start(name), desk.start(name)
    page = open_page(desk.review(first), user("boss", "admin"))
    assert {option["value"] for option in page.html.select("#id_key option")} == {
        "",
        *Refund.__annotations__,
    }
    keys = {"key": "approval_decision", "approve": "approved", "reason_key": "why"}

    page = page.press("Save to the policy", keys | {"reject": "no"})
    assert (page.status, page.field("reject"), policies.active_policy().agents) == (422, "no", {})
    page.press("Save to the policy", {"reject": "rejected"}).press("Continue")
    open_page(desk.review(second)).press("Reject", {"reason": "Too late"})

    assert final_state(desk, desk.work(first))["outcome"] == "approved"
    state = final_state(desk, desk.work(second))
    assert (state["outcome"], state["why"]) == ("rejected", "Too late")


def test_an_edge_is_chosen_again_from_what_it_saw_beside_a_parallel_branch(desk):
    builder = letters(lambda state: "discard" if state.get("to") else choose(state))
    builder.add_node("address", lambda state: {"to": ["ann"]}).add_edge(START, "address")
    run = desk.start(builder.compile(interrupt_before=["send"]))

    run = approve(desk, run, state={"decision": "discard"})

    assert final_state(desk, run)["log"] == ["draft", "discard"]


def test_an_edit_that_could_not_reach_the_next_node_is_refused(desk):
    builder = StateGraph(Letter).add_node("send", lambda state: {"log": state["to"]})
    builder.add_node("plan", lambda state: Command(goto=Send("send", {"to": state["to"]})))
    graph = builder.add_edge(START, "plan").compile(interrupt_before=["send"])

    run = approve(desk, desk.start(graph, {"to": ["ann"]}), state={"to": ["bob"]})

    assert "send has already been sent its own copy of to" in desk.review(run).problem
    assert final_state(desk, approve(desk, run))["log"] == ["ann"]
