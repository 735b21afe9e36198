import json
from urllib.parse import urlencode

import pytest
from langchain_core.tools import tool
from langgraph.types import interrupt

from approvals.values.masking import MASK, Secrets
from hitl_site.sdk import ask, guarded
from tests.agents.kit import HELLO, SAFE, agent_calling, answer, in_a_row, returning
from tests.support.api import Api
from tests.support.desk import user
from tests.support.pages import open_page

PASSWORD = "pä\\ss 'wö\"rd"


@guarded(secret=["card"])
@tool
def charge(card: str, amount: int):
    """Charge."""


def shown(path):
    return Api(user("reviewer")).get(path).content.decode()


@pytest.mark.parametrize(
    "spell",
    [repr, json.dumps, lambda v: json.dumps(json.dumps(v)), lambda v: urlencode({"p": v})],
)
def test_a_secret_is_masked_however_a_tool_quotes_it(spell):
    secrets = Secrets().including(["password"], {"login": [{"password": PASSWORD}]})

    assert secrets.mask(spell(PASSWORD)).strip("\"'\\p=") == MASK


def test_a_secret_in_a_call_too_invalid_to_reach_the_gate_is_masked(desk):
    calls = [("charge", {"card": "4111222233337777", "amount": "lots"})]

    run = desk.start(agent_calling([charge], calls), HELLO)

    assert "4111222233337777" not in shown(f"/runs/{run.pk}")
    assert MASK in str(run.secrets.mask(desk.state(run)))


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

    assert action["args"] == {"card": MASK, "code": MASK}


def test_a_choice_can_be_sent_back_masked(desk):
    def work():
        guarded(secret=["card"], **SAFE)(lambda card: "known")("4111222233337777")
        return ask("Which?", choices=["Card 4111222233337777", "Credit"])

    review, api = desk.review(desk.start(returning(work))), Api(user("reviewer"))

    assert "4111" not in api.decide(review, "answer", answer="Cash").text
    assert api.decide(review, "answer", answer=f"Card {MASK}").status_code == 201
    assert desk.state(desk.work(review.run))["result"] == "Card 4111222233337777"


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
