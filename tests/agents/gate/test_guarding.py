import asyncio
import datetime
import enum
from decimal import Decimal
from typing import Annotated

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langgraph.types import Command
from pydantic import BaseModel

from approvals.core.errors import Invalid
from hitl_site.sdk import ActionRejected, ReviewMiddleware, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    approve,
    final_state,
    in_a_row,
    returning,
    tool_results,
)

costly = guarded(cost="args.amount")
WRAPPINGS = {
    "function": costly,
    "above @tool": lambda function: costly(tool(function)),
    "below @tool": lambda function: tool(costly(function)),
}


@pytest.fixture(params=["sync", "async"])
def refund(request, bank):
    def refund(amount: int, idempotency_key: str) -> str:
        """Refund."""
        bank.keys.append(idempotency_key)
        return bank.record(amount)

    run = refund
    if request.param == "async":

        async def refund(amount: int, idempotency_key: str) -> str:
            """Refund."""
            await asyncio.sleep(0)
            return run(amount, idempotency_key)

    return refund


@pytest.mark.parametrize("middleware", [[], [ReviewMiddleware()]], ids=["alone", "middleware"])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_models_call_is_reviewed_once_and_runs_as_edited(
    desk, bank, refund, wrapping, middleware
):
    tools = [WRAPPINGS[wrapping](refund)]
    agent = agent_calling(tools, [("refund", {"amount": 240})], middleware=middleware)

    run = desk.start(agent, HELLO)
    review = desk.review(run)
    assert (review.tool, review.args, bank.paid) == ("refund", {"amount": 240}, [])
    assert list(review.schema["properties"]) == ["amount"]
    (result,) = tool_results(final_state(desk, desk.decide(review, args={"amount": 200})))

    assert result.startswith("paid 200")
    assert "changed amount from 240 to 200" in result
    assert (bank.paid, bank.keys) == ([200], [str(review.action_id)])


@pytest.mark.parametrize("wrapping", ["above @tool", "below @tool"])
def test_the_model_is_shown_neither_the_key_nor_the_plumbing(refund, wrapping):
    schema = WRAPPINGS[wrapping](refund).tool_call_schema.model_json_schema()

    assert list(schema["properties"]) == ["amount"]


def test_a_key_that_the_model_makes_up_is_not_used(desk, bank):
    call = ("pay_with_key", {"amount": 50, "idempotency_key": "mine"})
    run = approve(desk, desk.start(agent_calling([bank.pay_with_key], [call]), HELLO))

    assert bank.keys == [str(run.actions.get().pk)]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_rejection_raises_in_a_plain_call(desk, bank, refund, wrapping):
    target = WRAPPINGS[wrapping](refund)

    async def node(state):
        try:
            called = target(20) if wrapping == "function" else target.ainvoke({"amount": 20})
            await called
        except ActionRejected as rejected:
            return {"result": rejected.reason}

    run = desk.decide(desk.review(desk.start(in_a_row(node))), "reject", reason="Too much")

    assert (final_state(desk, run)["result"], bank.paid) == ("Too much", [])


def test_a_rejection_is_the_result_of_a_models_call(desk, bank):
    run = desk.start(agent_calling([bank.pay], [("pay", {"amount": 20})]), HELLO)
    state = final_state(desk, desk.decide(desk.review(run), "reject", reason="Too much"))

    assert tool_results(state) == ["Rejected: pay did not run. Reason: Too much"]
    assert state["messages"][2]["status"] == "error"


def test_a_safe_call_runs_without_a_review(desk):
    run = desk.start(returning(guarded(**SAFE)(lambda: "found")))

    assert final_state(desk, run)["result"] == "found"
    assert (run.actions.get().tier, run.reviews.count()) == ("auto", 0)


def test_the_defaults_are_cautious(desk):
    facts = desk.review(desk.start(returning(guarded(lambda: 1)))).action.assessment.facts

    assert (facts.cost, facts.reversibility, facts.impact) == (0, "irreversible", "limited")
    assert facts.confidence == Decimal("0.9")


def test_confidence_may_be_an_expression(desk):
    @guarded(confidence="args.sure", **SAFE)
    def guess(sure: float):
        return sure

    run = desk.start(returning(lambda: [guess(0.9), guess(0.5)]))

    assert [action.tier for action in run.actions.all()] == ["auto", "quick"]


def test_the_policys_facts_override_the_declared_ones(desk):
    @guarded(**SAFE)
    def look_up():
        return "found"

    desk.publish("tools: {look_up: {impact: broad}}")

    assert desk.review(desk.start(returning(look_up))).tier == "full"


def test_tags_reach_the_policy(desk):
    desk.publish("compliance: [gdpr]")
    read = guarded(tags=["personal_data"], **SAFE)(lambda: 1)

    assert desk.review(desk.start(returning(read))).tier == "full"


def test_a_masked_secret_sent_back_in_an_edit_keeps_its_value(desk):
    @guarded(secret=["card"])
    def charge(card: str, amount: int):
        return [card, amount]

    review = desk.review(desk.start(returning(lambda: charge("4111111111111111", 5))))
    shown = review.action.args
    run = desk.decide(review, args=shown | {"amount": 4})

    assert "4111111111111111" not in str(shown)
    assert run.reveal(final_state(desk, run))["result"] == ["4111111111111111", 4]


class Reason(enum.Enum):
    DEFECTIVE = "defective"
    LATE = "late"


class Address(BaseModel):
    town: str


def test_edited_arguments_arrive_with_their_declared_types(desk):
    seen = []

    @guarded
    def ship(price: Decimal, why: Reason, to: Address, on: datetime.date, fast: bool = False):
        seen.extend([price, why, to, on, fast])

    graph = returning(
        lambda: ship(Decimal("1.10"), Reason.LATE, Address(town="A"), datetime.date(2030, 1, 2))
    )
    edit = {"price": 2.3, "why": "defective", "to": {"town": "B"}, "on": "2030-02-03", "fast": True}
    approve(desk, desk.start(graph), args=edit)

    day = datetime.date(2030, 2, 3)
    assert seen == [Decimal("2.3"), Reason.DEFECTIVE, Address(town="B"), day, True]


@pytest.mark.parametrize(
    ("args", "place"),
    [({"amount": "lots"}, "args.amount"), ({}, "args.amount"), ({"amount": 1, "x": 1}, "args.x")],
)
def test_an_edit_outside_the_schema_leaves_the_review_open(desk, bank, args, place):
    run = desk.start(returning(lambda: bank.pay(20)))

    with pytest.raises(Invalid) as refusal:
        approve(desk, run, args=args)

    assert (list(refusal.value.errors), desk.review(run).version) == ([place], 1)


def test_injected_arguments_are_passed_on_and_not_shown(desk):
    @tool
    @guarded
    def note(
        text: str,
        runtime: ToolRuntime,
        config: RunnableConfig,
        call_id: Annotated[str, InjectedToolCallId],
    ) -> Command:
        """Note."""
        said = f"{text} {len(runtime.state['messages'])} {'thread_id' in config['configurable']}"
        return Command(update={"messages": [ToolMessage(said, tool_call_id=call_id)]})

    review = desk.review(desk.start(agent_calling([note], [("note", {"text": "a"})]), HELLO))
    assert review.args == {"text": "a"}
    (result,) = tool_results(final_state(desk, desk.decide(review, args={"text": "b"})))

    assert result.startswith("b 2 True")


def test_a_tool_class_can_be_guarded(desk, bank):
    class Pay(BaseTool):
        name: str = "pay"
        description: str = "Pay."

        def _run(self, amount: int, run_manager=None) -> str:
            return bank.record(amount)

    run = desk.start(agent_calling([costly(Pay())], [("pay", {"amount": 30})]), HELLO)
    assert desk.review(run).args == {"amount": 30}

    assert tool_results(final_state(desk, approve(desk, run))) == ["paid 30"]


def test_a_method_can_be_guarded(desk):
    class Till:
        currency = "EUR"

        @guarded
        def pay(self, amount: int):
            return f"{amount} {self.currency}"

    run = approve(desk, desk.start(returning(lambda: Till().pay(3))), args={"amount": 4})

    assert final_state(desk, run)["result"] == "4 EUR"


@pytest.mark.parametrize(
    ("verdict", "ballot", "content", "artifact"),
    [
        ("approve", {}, "text", [1]),
        ("answer", {"answer": "by hand"}, "by hand", None),
        ("reject", {"reason": "No"}, "Rejected: fetch did not run. Reason: No", None),
    ],
)
def test_a_tool_with_an_artifact_takes_every_verdict(desk, verdict, ballot, content, artifact):
    @guarded
    @tool(response_format="content_and_artifact")
    def fetch():
        """Fetch."""
        return "text", [1]

    review = desk.review(desk.start(agent_calling([fetch], [("fetch", {})]), HELLO))
    message = final_state(desk, desk.decide(review, verdict, **ballot))["messages"][2]

    assert (message["content"], message["artifact"]) == (content, artifact)


def test_an_argument_that_cannot_be_shown_stops_the_call(desk, bank):
    run = desk.start(returning(lambda: bank.pay(object())))

    assert "a reviewer cannot be shown" in run.error
    assert bank.paid == []


@pytest.mark.parametrize(
    ("facts", "named"),
    [
        ({"cost": -1}, "cost"),
        ({"cost": "args.amount +"}, "cost"),
        ({"reversibility": "maybe"}, "reversibility"),
        ({"confidence": 2}, "confidence"),
        ({"secret": ["pin"]}, "no parameter 'pin'"),
    ],
)
def test_a_wrong_declaration_is_refused_on_import(facts, named):
    with pytest.raises(ValueError, match=named):
        guarded(**facts)(lambda amount: amount)


def test_outside_a_run_nothing_executes(bank):
    with pytest.raises(RuntimeError, match="pay was called outside a HITL Review run"):
        bank.pay(1)

    assert bank.paid == []


@pytest.mark.parametrize("middleware", [[], [ReviewMiddleware()]])
def test_a_renamed_tool_is_judged_by_the_name_that_the_model_knows(desk, bank, middleware):
    @tool("send_money")
    @guarded(**SAFE)
    def transfer(amount: int):
        """Send money."""
        return bank.record(amount)

    desk.publish("rules: [{name: no-money, when: tool == 'send_money', then: deny}]")
    agent = agent_calling([transfer], [("send_money", {"amount": 5})], middleware=middleware)

    assert (desk.start(agent, HELLO).actions.get().status, bank.paid) == ("denied", [])


def test_a_guarded_method_keeps_its_object_under_the_middleware(desk):
    class Till:
        currency = "EUR"

        @guarded(**SAFE)
        def pay(self, amount: int):
            """Pay."""
            return f"{amount} {self.currency}"

    agent = agent_calling([Till().pay], [("pay", {"amount": 3})], middleware=[ReviewMiddleware()])

    assert tool_results(final_state(desk, desk.start(agent, HELLO))) == ["3 EUR"]


def test_a_tool_classs_own_method_is_refused_since_it_has_no_name():
    def _run(self, amount): ...

    with pytest.raises(TypeError, match=r"guarded\(...\)\(MyTool\(\)\)"):
        guarded(_run)


def test_an_argument_that_is_only_named_like_plumbing_is_reviewed(desk):
    book = guarded(lambda flight, cls: cls)

    run = desk.start(returning(lambda: book("LH1", "first")))

    assert desk.review(run).args == {"flight": "LH1", "cls": "first"}


def test_guidance_leaves_a_list_of_commands_working(desk):
    @guarded
    def close(call_id: Annotated[str, InjectedToolCallId]):
        """Close."""
        return [Command(update={"messages": [ToolMessage("Closed", tool_call_id=call_id)]})]

    run = desk.start(agent_calling([close], [("close", {})]), HELLO)
    state = final_state(desk, approve(desk, run, reason="Tell them"))

    assert tool_results(state) == ["Closed\n\nThe reviewer adds: Tell them"]
