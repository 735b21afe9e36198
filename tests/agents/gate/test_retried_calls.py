"""Retries and timeouts in the graph's own code work, and repeat nothing that a person approved."""

import asyncio
import json
from contextlib import suppress

import pytest
import tenacity
from django.db import OperationalError
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

from agents.runtime.gate.journal import Journal
from hitl_site.sdk import ActionRejected, ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    State,
    agent_calling,
    approve,
    approve_all,
    final_state,
    in_a_row,
    open_reviews,
    returning,
    tool_results,
)

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


def one_node(node, **options):
    return StateGraph(State).add_node("only", node, **options).add_edge(START, "only").compile()


def three_tries(function):
    return tenacity.retry(stop=tenacity.stop_after_attempt(3), reraise=True)(function)


@pytest.mark.parametrize("by", ["tenacity", "with_retry"])
def test_a_call_made_again_after_its_error_keeps_its_key(desk, bank, by):
    bank.after_paying = [TimeoutError()]
    retrying = tool(bank.pay_with_key).with_retry(wait_exponential_jitter=False)
    pay = three_tries(
        bank.pay_with_key if by == "tenacity" else lambda n: retrying.invoke({"amount": n})
    )

    run = approve_all(desk, desk.start(returning(lambda: [pay(20), ask("More?")])))

    assert final_state(desk, run)["result"] == ["paid 20", True]
    assert (len(bank.keys), len(set(bank.keys))) == (2, 1)


def test_a_replay_does_not_try_again_what_the_node_gave_up(desk, bank):
    bank.after_paying = [TimeoutError()] * 3

    def node():
        try:
            return three_tries(bank.pay_with_key)(20)
        except TimeoutError:
            return ask("It failed. Phone them?")

    run = approve_all(desk, desk.start(returning(node)))

    assert (final_state(desk, run)["result"], len(bank.keys)) == (True, 3)


def test_a_replay_gives_each_of_two_equal_calls_its_own_outcome(desk, bank):
    bank.after_paying = [TimeoutError()]

    def seat():
        try:
            return bank.pay_with_key(20)
        except TimeoutError:
            return "failed"

    run = approve_all(desk, desk.start(returning(lambda: [seat(), seat(), ask("More?"), seat()])))

    assert final_state(desk, run)["result"] == ["failed", "paid 20", True, "paid 20"]
    assert [bank.keys.index(key) for key in bank.keys] == [0, 0, 2]


@pytest.mark.parametrize("between", ["question", "call", "other arguments"])
def test_a_call_that_is_no_mere_retry_has_a_key_of_its_own(desk, bank, between):
    bank.after_paying = [LookupError()]
    steps = {"question": lambda: ask("Again?"), "call": lambda: bank.pay(99)}

    def node():
        with suppress(LookupError):
            bank.pay_with_key(20)
        return bank.pay_with_key(20 if between in steps and steps[between]() else 30)

    run = approve_all(desk, desk.start(returning(node)))

    assert (run.status, len(set(bank.keys))) == ("completed", 2)


@pytest.mark.parametrize("reversibility", ["reversible", "irreversible"])
def test_of_an_unchanged_graphs_tools_only_a_harmless_one_is_retried(desk, bank, reversibility):
    facts = f"{{reversibility: {reversibility}, impact: internal, cost: 0}}"
    desk.publish(f"agents: {{agent: {{policy_decides: true}}}}\ntools: {{look: {facts}}}")
    bank.after_paying = [ConnectionError()]
    look = tool("look", description="Look.")(lambda: bank.record(0))
    middleware = [ToolRetryMiddleware(initial_delay=0)]

    run = desk.start(agent_calling([look], [("look", {})], middleware=middleware), HELLO)
    (result,) = tool_results(final_state(desk, approve_all(desk, run)))

    is_harmless = reversibility == "reversible"
    assert (result == "paid 0", len(bank.paid)) == (is_harmless, 1 + is_harmless)


def test_a_reply_that_the_node_could_not_use_is_asked_for_again(desk):
    model = GenericFakeChatModel(messages=iter(["Sure! Here it is", '{"ok": 1}']))
    note = guarded(**SAFE)(lambda text: text)

    def node(state):
        return {"result": json.loads(note(model.invoke("Plan").content))}

    run = desk.start(one_node(node, retry_policy=AT_ONCE))

    assert final_state(desk, run)["result"] == {"ok": 1}


def test_after_a_retry_and_a_pause_no_subgraph_is_taken_for_another(desk, bank):
    bank.after_paying = [ConnectionError()]
    look = in_a_row(("look", lambda _: {"result": bank.record(0)}))
    pay = in_a_row(("pay", lambda _: {"result": bank.pay(20)}))

    def node(state):
        look.invoke({})
        ask("Pay?")
        return {"result": pay.invoke({})["result"]}

    run = approve_all(desk, desk.start(one_node(node, retry_policy=AT_ONCE)))

    assert final_state(desk, run)["result"] == "paid 20"


def test_a_node_that_times_out_in_a_call_reaches_its_error_handler(desk, bank):
    @guarded
    async def pay():
        await given_up.wait()
        bank.record(20)

    async def node(state):
        nonlocal given_up
        given_up = asyncio.Event()
        try:
            await pay()
        finally:
            given_up.set()

    given_up = None
    graph = one_node(node, timeout=1, error_handler=lambda _: {"result": "timed out"})

    run = approve(desk, desk.start(graph))

    assert (final_state(desk, run)["result"], bank.paid) == ("timed out", [20])
    assert run.actions.get().status == "succeeded"


@pytest.mark.parametrize("other", ["waits", "is rejected"])
def test_a_nodes_own_event_loop_does_not_cut_a_call_short(desk, bank, other):
    @guarded
    async def pay(amount: int):
        await asyncio.sleep(0.1)
        bank.record(amount)

    async def both():
        await asyncio.gather(pay(1), pay(2))

    def node():
        with pytest.raises(ActionRejected):
            asyncio.run(both())

    first, second = sorted(open_reviews(desk.start(returning(node))), key=lambda r: r.title)
    if other == "is rejected":
        desk.decide(second, "reject", reason="No")
    desk.decide(first)

    assert (first.run.actions.get(pk=first.action_id).status, bank.paid) == ("succeeded", [1])


def test_a_lost_connection_makes_no_call_or_question_look_new(desk, bank, monkeypatch):
    def pay(state):
        with suppress(OperationalError):
            return {"log": [bank.pay(20), ask("More?")]}
        return {"log": [bank.pay(20), ask("More?")]}

    run = approve(desk, desk.start(in_a_row(pay)))
    load, errors = Journal._load, [OperationalError("The connection is lost")]

    def load_after_errors(journal):
        if errors:
            raise errors.pop()
        load(journal)

    monkeypatch.setattr(Journal, "_load", load_after_errors)
    with pytest.raises(OperationalError):
        desk.decide(open_reviews(run)[0], "answer", answer=True)
    run = approve_all(desk, desk.work(run))

    assert (run.status, bank.paid, run.reviews.count()) == ("completed", [20], 2)
