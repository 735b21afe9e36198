import json
import re

import pytest
from django.apps import apps
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import interrupt
from pydantic import SecretStr

from agents.storage.databases import checkpoint_database
from approvals.core import secrets
from approvals.core.actions.subjects import is_likely_duplicate
from approvals.core.errors import Invalid
from approvals.core.reviews import teamwork
from approvals.core.runs import control
from approvals.models import Action, Run, Secret
from approvals.values.secrets import MASK
from hitl_site.sdk import ask, guarded
from tests.agents.kit import (
    HELLO,
    SAFE,
    agent_calling,
    answer,
    approve,
    final_state,
    in_a_row,
    killed_at,
    returning,
    tool_results,
)
from tests.support.api import Api
from tests.support.desk import user
from tests.support.pages import open_page


@guarded(secret=["card"])
@tool
def charge(card: str, amount: int):
    """Charge."""


def everything_stored():
    """As it is read, so with what is encrypted."""
    models = (model for model in apps.get_models() if model is not Secret)
    return str([list(model._default_manager.values()) for model in models])


def shown(path):
    return Api(user("reviewer")).get(path).content.decode()


def test_a_secret_in_a_call_too_invalid_to_reach_the_gate_is_masked(desk):
    calls = [("charge", {"card": "4111222233337777", "amount": "lots"})]

    run = desk.start(agent_calling([charge], calls), HELLO)

    assert "4111222233337777" not in shown(f"/runs/{run.pk}")
    assert MASK in str(desk.state(run))


def test_a_secret_in_the_state_is_masked_at_a_pause_before_its_tool(desk):
    def pay(state):
        return {"result": charge.invoke({"card": state["card"], "amount": ask("How much?")})}

    agent = desk.add_agent(in_a_row(pay, state=dict))
    answer(desk, desk.start(agent, {"card": "first"}), 5)  # the tool is known from here on

    review = desk.review(desk.start(agent, {"card": "second-card", "memo": "Use second-card"}))

    assert "second-card" not in shown(f"/reviews/{review.pk}")


def test_a_policy_may_write_a_secret_as_it_writes_a_cost(desk):
    desk.publish("tools: {pay: {secret: [args.card]}}")
    call = {"agent": "a", "tool": "pay", "args": {"by": {"card": "abcd"}, "memo": "card abcd"}}

    reply = Api(user("app", "agent")).post("/actions", call)

    assert reply.json()["args"] == {"by": {"card": MASK}, "memo": f"card {MASK}"}


@pytest.mark.parametrize("place", ["a subgraph's state", "a payload"])
def test_a_secret_that_no_step_holds_is_masked_in_its_review(desk, place):
    desk.add_agent(agent_calling([charge]))  # the tool is known from here on
    card = {"card": "4111222233337777"}
    inner = in_a_row(
        ("load", lambda _: card), ("pay", lambda _: {}), state=dict, interrupt_before=["pay"]
    )
    work = (lambda _: interrupt(card)) if place == "a payload" else inner

    review = desk.review(desk.start(in_a_row(("work", work), state=dict)))

    assert "4111222233337777" not in shown(f"/reviews/{review.pk}")
    assert MASK in json.dumps(json.loads(shown(f"/reviews/{review.pk}")), ensure_ascii=False)


def test_an_agents_own_list_of_secrets_adds_to_the_tools(desk):
    desk.publish("tools: {pay: {secret: [card]}, shop.pay: {secret: [code]}}")
    call = {"agent": "shop", "tool": "pay", "args": {"card": "4111", "code": "1234"}}

    action = Api(user("app", "agent")).post("/actions", call).json()

    assert action["args"] == {"card": MASK, "code": f"{MASK}²"}


def test_a_choice_can_be_sent_back_masked(desk):
    def work():
        guarded(secret=["card"], **SAFE)(lambda card: "known")("4111222233337777")
        return ask("Which?", choices=["Card 4111222233337777", "Credit"])

    review, api = desk.review(desk.start(returning(work))), Api(user("reviewer"))

    assert "4111" not in api.decide(review, "answer", answer="Cash").text
    assert api.decide(review, "answer", answer=f"Card {MASK}").status_code == 201
    run = desk.work(review.run)
    assert run.reveal(desk.state(run))["result"] == "Card 4111222233337777"


def test_the_edit_of_a_short_secret_in_the_state_does_not_show_it(desk):
    graph = in_a_row(
        ("pay", lambda _: charge.invoke({"card": "x9z", "amount": 1}) and {}), state=dict
    )
    review = desk.review(desk.start(graph, {"card": "x9z"}))

    desk.decide(review, state={"card": "y8w"})

    page = open_page(review).text
    assert ("state.card" in page, "x9z" in page, "y8w" in page) == (True, False, False)


def test_a_secret_of_several_lines_is_masked_in_a_reported_failure(desk):
    desk.publish("tools: {deploy: {secret: [key], reversibility: reversible, impact: internal}}")
    api, key = Api(user("app", "agent")), "BEGIN\nhunter2\nEND"
    action = api.post("/actions", {"agent": "a", "tool": "deploy", "args": {"key": key}}).json()

    reply = api.post(
        f"/actions/{action['id']}/outcome", {"status": "failed", "result": f"No {key}"}
    )

    assert reply.json()["reason"] == f"No {MASK}"


def test_a_secret_that_is_recognised_late_leaves_the_earlier_rows_of_its_conversation(desk):
    def work(state):
        if "card" in state:
            charge.invoke({"card": state["card"], "amount": 1})
        return {"heard": ask(f"{'x' * 150} {state['request']}")}

    said = f"{'Hello ' * 332}my-own-secret-code"  # which both titles cut through
    agent = desk.add_agent(in_a_row(work, state=dict))
    review = desk.review(desk.start(agent, {"request": said}))
    teamwork.add_note(review.pk, user("reviewer"), "It is my own secret code")
    first = desk.decide(review, "answer", answer="Use myownsecretcode")
    control.rate_run(first.pk, user("reviewer"), 3, "Saw my-own-secret-code")
    assert "my-own" in everything_stored()

    desk.start(agent, {"request": "", "card": "my-own-secret-code"}, thread=first.thread)

    assert not re.search("my.?own", everything_stored())
    first.refresh_from_db()
    assert first.reveal(desk.state(first))["heard"] == "Use myownsecretcode"


def test_the_sweep_finishes_the_rewriting_of_a_worker_that_died(desk):
    run = desk.start(returning(lambda: "done"), {"note": "PIN 90817263"})
    with killed_at(secrets, "_rewrite"):
        secrets.conceal(run, {"pin": "90817263"}, ["pin"])
    assert "90817263" in everything_stored()

    secrets.finish_rewriting()

    assert "90817263" not in everything_stored()
    assert not Secret.objects.filter(is_new=True).exists()


def test_two_writers_never_give_one_number_to_two_secrets(desk):
    run = desk.start(returning(lambda: "done"))
    stale = Run.objects.get(pk=run.pk)

    hidden = [
        secrets.conceal(each, {"pin": pin}, ["pin"]) for each, pin in ((run, "1"), (stale, "2"))
    ]

    assert Run.objects.get(pk=run.pk).reveal(hidden) == [{"pin": "1"}, {"pin": "2"}]


def test_text_that_looks_like_a_reference_runs_as_it_was_written(desk):
    sent = []
    send = guarded(secret=["card"])(lambda card, body: sent.append(body))

    approve(desk, desk.start(returning(lambda: send("my-own-card", f"Yours is {MASK}"))))

    assert sent == [f"Yours is {MASK}"]


@pytest.mark.parametrize(
    "ballot", [{"args": {"card": MASK, "body": MASK}}, {"verdict": "answer", "answer": MASK}]
)
def test_a_reviewer_cannot_have_a_secret_sent_somewhere_else(desk, ballot):
    send = guarded(secret=["card"])(lambda card, body: None)
    review = desk.review(desk.start(returning(lambda: send("my-own-card", "Hello"))))

    with pytest.raises(Invalid, match="masked secret"):
        desk.decide(review, **ballot)


def test_what_a_secret_str_holds_is_hidden_in_the_models_own_message(desk):
    @guarded
    @tool
    def sign_in(token: SecretStr):
        """Sign in."""
        return len(token.get_secret_value())

    run = approve(
        desk, desk.start(agent_calling([sign_in], [("sign_in", {"token": "my-own-key"})]), HELLO)
    )

    assert tool_results(desk.state(run)) == ["10"]
    assert "my-own-key" not in everything_stored()


def test_rules_and_duplicates_go_by_real_values_and_not_by_references(desk):
    desk.publish("""
        tools: {pay: {secret: [card]}}
        rules: [{name: stolen, when: 'args.card == "stolen-card"', then: deny}]
    """)
    api = Api(user("app", "agent"))
    calls = [
        {"agent": "a", "tool": "pay", "args": {"card": card, "order": 7}}
        for card in ("stolen-card", "one", "two", "one")
    ]

    denied, *others = (
        Action.objects.get(pk=api.post("/actions", call).json()["id"]) for call in calls
    )

    assert denied.status == "denied"
    assert [is_likely_duplicate(others[0], other) for other in others[1:]] == [False, True]


def test_a_graph_that_encrypts_its_own_checkpoints_keeps_its_cipher(desk):
    class Reversing:
        def encrypt(self, data):
            return "reversed", data[::-1]

        def decrypt(self, name, data):
            return data[::-1]

    own = InMemorySaver(serde=EncryptedSerializer(Reversing()))
    run = desk.start(returning(lambda: ask("Which?"), checkpointer=own))

    assert final_state(desk, answer(desk, run, "This"))["result"] == "This"
    with checkpoint_database().session() as session:
        table = "checkpoints" if session.is_sqlite else "checkpoint_blobs"
        kinds = session.execute(f"SELECT type FROM {table} WHERE thread_id = ?", str(run.thread))
    assert ("msgpack+reversed+hitl",) in kinds


def test_a_card_in_an_argument_that_nobody_declared_is_masked_and_still_used(desk):
    charge = guarded()(lambda card: card[:4])
    review = desk.review(desk.start(returning(lambda: charge("5555 5555 5555 4444"))))

    assert review.args == {"card": "••••••••4444"}
    assert desk.state(desk.decide(review))["result"] == "5555"
