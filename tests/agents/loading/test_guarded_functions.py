"""A guarded function is known to admin before its first call."""

from typing import TypedDict

from langgraph.graph import START, StateGraph

from approvals.core.actions.assessing import try_call
from approvals.models import Tool
from approvals.policy.document import Policy
from hitl_site.sdk import guarded
from tests.approvals.policy.lab import Lab


class State(TypedDict, total=False):
    amount: float


@guarded(cost="args.amount", currency="EUR")
def wire(amount: float): ...


@guarded(reversibility="reversible", impact="internal")
def look(): ...


@guarded()
def unused(): ...


def helper(state):
    return [look() for _ in range(2)]


def node(state):
    helper(state)
    wire(state["amount"])


def test_functions_that_a_node_or_its_helpers_call_are_listed_on_loading(desk):
    inner = StateGraph(State).add_node(node).add_edge(START, "node").compile()
    desk.add_agent(StateGraph(State).add_node("in", inner).add_edge(START, "in").compile())

    assert {tool.name for tool in Tool.objects.all()} == {"wire", "look"}
    assert Tool.objects.get(name="wire").schema["required"] == ["amount"]
    assert try_call(Policy(), "look", {}).tier == "auto"


def test_so_are_those_that_a_method_finds_on_its_object(desk):
    lab = Lab(desk)

    assert {tool.name for tool in Tool.objects.all()} == set(lab.tools)
