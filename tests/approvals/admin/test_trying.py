"""Trying an imagined action."""

import pytest

from approvals.core import catalog, publishing
from approvals.insights.learning import scoring
from approvals.insights.learning.model import RiskModel, ToolModel
from approvals.policy.facts import Declaration
from approvals.policy.policy_file import load_policy

RULES = """rules:
  - {name: blocked, when: args.order == "1001", then: deny}
  - {name: risky, when: learned_risk > 0.4, then: full}"""


@pytest.fixture
def form(first):
    arguments = {"order": {"type": "string"}, "amount": {"type": "number"}}
    declared = Declaration(cost="args.amount", reversibility="reversible", impact="internal")
    catalog.note_tool("shop", "refund", declared, {"properties": arguments})
    return first.open("policy/try/?tool=shop.refund")


def test_an_action_can_be_tried_under_both_the_policy_and_the_draft(first):
    declared = Declaration(cost="args.price", reversibility="reversible", impact="internal")
    catalog.note_tool("shop", "search", declared, {"properties": {"price": {}, "query": {}}})
    first.set("thresholds.auto_below", "0.4")
    form = first.open("policy/try/?tool=shop.search")
    assert form.values["args-name"][:2] == ["price", "query"]

    text = form.send({"args-value": ["0.50", "", "", ""]}).text

    assert "in force Quick review Score 0.35 Costs $0.50" in text
    assert "Under the draft Runs alone Score 0.35" in text


def test_values_are_read_as_the_tool_takes_them(form):
    publishing.publish(load_policy(RULES), "test")

    assert "Costs $1,200.00" in form.send({"args-value": ["A-1", "$1,200"]}).text
    assert "“blocked” forbids it" in form.send({"args-value": ["1001", "5"]}).text


def test_optional_arguments_keep_their_type_and_their_default(first):
    arguments = {
        "order": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "amount": {"type": "number", "default": 25},
    }
    catalog.note_tool("shop", "refund", Declaration(cost="args.amount"), {"properties": arguments})
    publishing.publish(load_policy(RULES), "test")
    form = first.open("policy/try/?tool=shop.refund")

    assert "Costs $25.00" in form.send({"args-value": ["A-1", ""]}).text
    assert "“blocked” forbids it" in form.send({"args-value": ["1001", ""]}).text


def test_what_was_spent_so_far_counts_towards_the_sessions_cap(form):
    text = form.send({"args-value": ["A-1", "0.005"]}, session_spend="$1,000").text

    assert "unapproved spend to $1,000.005" in text


def test_rules_get_the_models_learned_risk_or_the_one_typed(form, monkeypatch):
    publishing.publish(load_policy(RULES), "test")
    typed = {"args-value": ["A-1", "0"]}
    assert "the action has no learned risk" in form.send(typed).text

    tools = {"refund": ToolModel(judged=20, wrong=10)}
    model = RiskModel(intercept=0, weights={}, scales={}, tools=tools)
    monkeypatch.setattr(scoring, "current_model", lambda: model)

    estimated = form.send(typed).text
    assert "Learned risk 0.50" in estimated
    assert "“risky” asks for a full review" in estimated
    assert "Runs alone" in form.send(typed, learned_risk="10%").text
