"""From decisions to a model, and from the model to reviews, the queue and rules."""

from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph

from approvals.core import policies
from approvals.core.actions import external_actions
from approvals.core.reviews.decisions import Ballot, decide
from approvals.insights import analyses
from approvals.insights.backtest import export, stored
from approvals.insights.learning import retraining, scoring
from approvals.insights.learning.training import examples_in, train
from approvals.models import Action, Analysis, LearnedModel, Review
from approvals.policy.policy_file import load_policy
from hitl_site.sdk import guarded
from hitl_site.worker.jobs import analyse
from tests.approvals.insights.backtest.logs import parsed, refunds
from tests.support.desk import user
from tests.support.opinions import let_a_worker_ask
from tests.support.pages import open_page

FLOOR = "rules: [{name: risky, when: 'tool == \"look_up\" && learned_risk > 0.99', then: quick}]"
EXEMPTION = "rules: [{name: safe, when: learned_risk < 0.2, then: auto, exempt: true}]"


class Case(TypedDict):
    messages: list
    model: str


@pytest.fixture
def refund(desk):
    """`refund(model)` looks an order up, then refunds it. Gives the run's last action."""

    @guarded(reversibility="reversible", impact="internal")
    def look_up(order_id: str):
        return {"order_id": order_id}

    @guarded()
    def refund(order_id: str, amount: float):
        return "done"

    def look(state):
        look_up("ORD-12345")
        reply = AIMessage("I cannot say", response_metadata={"model_name": state["model"]})
        return {"messages": [*state["messages"], reply]}

    def pay(state):
        refund("ORD-12345", 20)

    graph = StateGraph(Case).add_sequence([look, pay]).add_edge(START, "look").compile()
    desk.add_agent(graph, "shop")
    said = [{"role": "user", "content": "Refund it"}]
    return lambda model: desk.start("shop", {"messages": said, "model": model}).actions.last()


def install_model():
    weights = train(examples_in(parsed(refunds(200)))).model_dump()
    LearnedModel.objects.create(weights=weights, trade_offs={}, held_out={}, judged=200, wrong=60)


def submit(number):
    """Those of the hasty agent get rejected."""
    agent, person = "careful" if number % 3 else "hasty", f"person {number % 10}"
    call = external_actions.Submission(agent, "send", {}, on_behalf_of=person)
    return external_actions.submit(user("app", "agent"), call)


def judge(numbers):
    for number in numbers:
        ballot = Ballot("approve" if number % 3 else "reject", 1, "Too many")
        decide(submit(number).reviews.get().pk, user("reviewer"), ballot)


def let_a_worker_look():
    retraining.request_if_due()
    analyse("training")


def test_a_model_comes_with_enough_decisions_and_is_trained_again_after_more(db):
    judge(range(45))
    let_a_worker_look()
    assert "45 are judged: 15 rejected, 30 approved" in open_page("/learned-risk/").text

    judge(range(45, 60))
    waiting = submit(0)
    let_a_worker_look()

    waiting.refresh_from_db()
    assert waiting.learned_risk > 0.5 > submit(1).learned_risk
    assert waiting.learned_reasons[0] == "The agent hasty is wrong more often than others"
    page = open_page("/learned-risk/")
    assert "riskiest 70% would have missed 0% of the wrong actions" in page.text
    assert page.html.select_one("polyline.learned")["points"].endswith("100.0,100.0")

    judge(range(9))
    retraining.request_if_due()
    assert not analyses.due().exists()
    judge([9])
    let_a_worker_look()
    assert LearnedModel.objects.get().judged == 70


def test_a_backtest_scores_judged_actions_by_a_model_that_never_saw_them(db):
    judge(range(60))
    let_a_worker_look()
    held_out = LearnedModel.objects.get().held_out

    outcomes = list(stored.replay_stored(policies.active_policy(), load_policy(EXEMPTION)))

    assert {outcome.line.id: outcome.learned_risk for outcome in outcomes} == held_out


def test_a_failed_training_is_shown_and_keeps_the_old_model(db, monkeypatch):
    install_model()
    analyses.request("training", {"mark": 0})
    monkeypatch.setattr(retraining, "train", lambda _: 1 / 0)
    analyse("training")
    assert Analysis.objects.get().has_ended
    assert "did not finish. ZeroDivisionError" in open_page("/learned-risk/").text
    assert scoring.current_model()


def test_the_gate_and_the_history_describe_an_action_alike(refund):
    install_model()
    action = refund("hasty")
    lines = export.stored_lines(export.replayable(), context=True)
    *_, (line, risk) = stored.with_risk(lines, scoring.current_model(), policies.active_policy())

    assert [said.content for said in line.messages] == ["I cannot say"]
    assert action.learned_risk == risk > 0.5
    assert "The model hasty is wrong more often" in open_page(action.reviews.get()).text


def test_it_changes_no_tier_until_a_rule_reads_it(refund, desk):
    install_model()
    assert refund("careful").tier == "full"
    desk.publish(EXEMPTION)
    assert (refund("careful").tier, refund("hasty").tier) == ("auto", "full")


def test_with_no_model_a_rule_never_approves_and_a_later_model_does_not_rewrite_that(refund, desk):
    policy = desk.publish(EXEMPTION).policy
    assert "no learned risk yet" in str(policies.warnings_for(policy)[0])
    assert refund("careful").tier == "full"
    desk.publish(FLOOR)
    held = refund("careful")
    assert (held.tool, held.tier) == ("look_up", "full")
    assert "the action has no learned risk" in held.assessment.reasons[0]

    install_model()
    *_, replayed = stored.replay_stored(policy, policies.active_policy())
    assert replayed.after.tier == "full"


@pytest.mark.parametrize(("blind_rate", "is_added"), [(0, True), (1, False)])
def test_a_second_opinion_is_added_unless_it_is_hidden(refund, desk, model, blind_rate, is_added):
    examples = examples_in(parsed(refunds(200)), lambda line: 0.9 if line.was_wrong else 0.1)
    weights = train(examples).model_dump()
    LearnedModel.objects.create(weights=weights, trade_offs={}, held_out={}, judged=200, wrong=60)
    desk.publish(f"second_opinion: {{model: 'openai:stand-in', blind_rate: {blind_rate}}}")
    action = refund("careful")
    let_a_worker_ask()
    assert (Action.objects.get(pk=action.pk).learned_risk > 0.5 > action.learned_risk) == is_added


def test_the_queue_and_its_next_button_follow_the_risk(db):
    for risk in (0.2, None, 0.9, 0.2):
        Action.objects.filter(pk=submit(1).pk).update(learned_risk=risk)
    opened = [review.get_absolute_url() for review in Review.objects.all()]
    wanted = [f"{opened[index]}?order=risk" for index in (2, 0, 3, 1)]

    assert [a["href"] for a in open_page("/?order=risk").html.select("[data-open]")] == wanted
    for here, following in zip(wanted, [*wanted[1:], wanted[0]], strict=True):
        assert open_page(here.replace("?", "next/?")).url == following
        assert open_page(following.replace("?", "previous/?")).url == here
