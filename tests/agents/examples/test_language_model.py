"""The examples with HITL_MODEL set, through the real OpenAI client to a server on loopback."""

import json
from decimal import Decimal

import pytest

from agents.examples.shop.models import Refund
from agents.examples.support_desk.agent import build_graph


@pytest.fixture
def model(model, monkeypatch):
    model.replies, model.reply = [], lambda _: model.replies.pop(0)
    monkeypatch.setenv("HITL_MODEL", " openai:loopback ")
    return model


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}


def refund(amount, reason):
    return call(
        "issue_refund", customer_id="C-1048", order_id="ORD-5007", amount=amount, reason=reason
    )


@pytest.fixture
def support_desk(examples, model):
    examples.desk.add_agent(build_graph(), "support_desk")
    return examples


def test_the_model_gets_the_tools_and_is_told_of_an_edit(support_desk, model):
    model.replies += [refund(45, "changed_mind"), {"content": "Twenty dollars are on their way."}]

    run = support_desk.edit(support_desk.say("I want my money back."), amount=20)

    assert support_desk.reply(run) == "Twenty dollars are on their way."
    assert Refund.objects.get().amount == Decimal(20)
    first, second = model.requests
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in first["tools"]}
    assert first["model"] == "loopback"
    assert [*tools["issue_refund"]["properties"]] == ["customer_id", "order_id", "amount", "reason"]
    assert "A reviewer changed amount from 45.0 to 20" in second["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("amount", "reason", "told"),
    [
        (45, "not defective", "Input should be 'defective', 'wrong_size'"),
        (-5, "defective", "greater than or equal to 0.01"),
        (99, "defective", "$99.00 is more than the $45.00 left of ORD-5007."),
    ],
)
def test_a_models_bad_refund_pays_nothing(support_desk, model, amount, reason, told):
    model.replies += [refund(amount, reason), {"content": "Sorry."}]

    assert support_desk.reply(support_desk.say("Refund me.")) == "Sorry."
    assert told in model.requests[-1]["messages"][-1]["content"]
    assert not Refund.objects.exists()


def test_the_model_asks_the_research_question_and_redrafts(examples, model):
    said = ['{"question": "Of what?"}', "First draft", "Second draft"]
    model.replies += [{"content": text} for text in said]

    run = examples.say("Find the cost", "research")
    assert examples.review(run).prompt == "Of what?"
    run = examples.settle(run, "answer", answer="packaging")
    run = examples.settle(run, "reject", reason="Add a title.")

    assert examples.reply(examples.settle(run)) == "Second draft"
    prompt = model.requests[-1]["messages"][0]["content"]
    assert "Paper mailers" in prompt
    assert "Add a title." in prompt


def test_the_model_makes_the_shopping_list_and_the_supplier_sets_the_prices(examples, model):
    plan = {"wishes": [{"item": " Pen", "quantity": 2}], "budget": None}
    model.replies.append({"content": json.dumps(plan)})

    run = examples.say("Something to write with, for two", "purchasing")

    assert examples.state(run)["purchase_order"]["total"] == 3
