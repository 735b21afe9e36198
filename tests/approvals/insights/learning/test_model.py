import json
import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest
from sklearn.metrics import roc_auc_score

from approvals.insights.learning.evaluation import held_out_scores, trade_off
from approvals.insights.learning.model import RiskModel
from approvals.insights.learning.signals import Runs
from approvals.insights.learning.training import TooLittleHistory, examples_in, train
from tests.approvals.insights.backtest.logs import line, parsed, refunds


@pytest.fixture(scope="module")
def examples():
    return examples_in(parsed(refunds(200)))


@pytest.fixture(scope="module")
def model(examples):
    return train(examples)


def estimates(model, lines):
    runs = Runs()
    return [model.estimate(each.tool, runs.follow(each)) for each in parsed(lines)]


def test_it_finds_what_goes_with_rejection_and_says_so(model):
    lines = list(refunds(30, seed=1))
    for look_up, estimate in zip(lines[::2], estimates(model, lines)[1::2], strict=True):
        status = look_up["result"]["status"]
        assert (estimate.risk > 0.5) == (status == "shipped")
        assert estimate.reasons[0] == f"The record it acts on has status {status}"


def test_training_repeats_exactly_and_is_stored_as_json_without_argument_values(examples, model):
    stored = model.model_dump_json()
    assert train(examples).model_dump_json() == stored
    assert RiskModel.model_validate(json.loads(stored)) == model
    assert "ord-" not in stored.lower()


def test_a_score_ignores_verdicts_its_own_outcome_and_other_runs(model):
    lines = list(refunds(10, seed=1))
    plain = estimates(model, lines)[1::2]
    hindsight = {"verdict": "rejected", "result": "Error", "edited_args": {}, "incident": True}
    interleaved = [*lines[::2], *(fields | hindsight for fields in lines[1::2])]

    assert estimates(model, interleaved)[10:] == plain
    assert estimates(model, lines[-2:])[1] == plain[-1]


def test_it_learns_from_the_cost_and_the_stated_confidence():
    def call(amount, sure, **more):
        facts = {"cost": "args.amount", "confidence": "args.sure"}
        return line(args={"amount": amount, "sure": sure}, facts=facts, **more)

    judged = [(900, 0.9, "rejected"), (9, 0.5, "rejected"), (9, 0.9, "approved")] * 30
    lines = [call(*facts, verdict=v, run=n) for n, (*facts, v) in enumerate(judged)]
    model = train(examples_in(parsed(lines)))

    dear, unsure = estimates(model, [call(5_000, 0.9), call(9, 0.3, run="r2")])
    assert dear.reasons[0] == "It costs more than most"
    assert unsure.reasons[0] == "The agent is less sure than usual"


def test_it_learns_from_the_agents_last_words_but_not_those_said_to_one_person():
    def call(number, words, **more):
        said = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": words}]
        return line(run=number, on_behalf_of=f"person {number % 10}", messages=said, **more)

    wrong = [call(n, "As an exception, yes", verdict="rejected") for n in range(30)]
    right = [call(n, "Certainly, yes", verdict="approved") for n in range(30, 90)]
    private = [call(n, "Your password is swordfish", verdict="rejected") for n in (90, 100, 110)]
    model = train(examples_in(parsed([*wrong, *right, *private])))

    (estimate,) = estimates(model, [call(0, "I can make an EXCEPTION.")])
    assert estimate.risk > model.usual_risk
    assert estimate.reasons == [
        "The agent's last message reads like those before wrong calls (“exception”)"
    ]
    assert "swordfish" not in model.model_dump_json()


@pytest.mark.parametrize(
    ("asked", "read", "is_unchosen"),
    [
        ("Cancel my order", ["#A1001"], True),
        ("Cancel #a1001", ["#A1001"], False),
        ("Cancel my order", ["#A1001", "#A1002"], False),
    ],
)
def test_it_notices_a_record_picked_with_others_unread(asked, read, is_unchosen):
    said = [{"role": "user", "content": asked}]
    lines = [
        line("list_orders", messages=said, result={"orders": ["#A1001", "#A1002"]}),
        *(line("get_order", args={"id": order}, result={"status": "open"}) for order in read),
        line("cancel", args={"id": "#A1001"}),
    ]
    *_, signals = map(Runs().follow, parsed(lines))
    assert ("unchosen" in signals) == is_unchosen


def test_a_call_with_no_conversation_is_not_described_by_its_messages():
    said = [{"role": "user", "content": "Hello"}]
    lines = [line(run=n, messages=said, verdict="approved") for n in range(40)]
    lines += [line(run=n, verdict="rejected") for n in range(40, 60)]
    (estimate,) = estimates(train(examples_in(parsed(lines))), [line()])
    assert estimate.reasons == ["No conversation came before it"]


def test_a_tool_that_nobody_judged_is_never_called_safe(model):
    (estimate,) = estimates(model, [line("wipe_disk")])
    assert estimate.risk >= round(model.usual_risk, 6)
    assert "Nobody has decided on this tool" in estimate.reasons[0]


def test_a_state_seen_for_one_person_is_not_remembered(examples):
    theirs = [replace(e, signals={"record:nickname=bo": 1}, person="bo") for e in examples[:20]]
    assert "nickname" not in train([*examples, *theirs]).model_dump_json()


@pytest.mark.parametrize("odd", [10**400, "\x00\ud800", [[{"a": [None]}]], "{" * 20_000, 1e308])
def test_any_json_gets_a_score(model, odd):
    said = [{"role": "user", "content": odd}]
    lines = [line(args={"a=b:": odd}, result=odd, messages=said)] * 2
    assert all(0 <= estimate.risk <= 1 for estimate in estimates(model, lines))


def test_too_little_history_is_said_in_numbers(examples):
    approved = [example for example in examples if not example.wrong][:80]
    with pytest.raises(TooLittleHistory, match="80 are judged: 0 rejected, 80 approved"):
        train(approved)


def test_nobody_is_scored_by_a_model_that_saw_them(examples):
    def has_seen(training):
        people = {example.person for example in training}
        return lambda example: example.person in people

    assert held_out_scores(examples, has_seen) == [False] * len(examples)
    assert held_out_scores([replace(e, person="the only one") for e in examples]) is None


def test_the_trade_off_matches_an_independent_calculation():
    dice = Random(0)
    scores = [round(dice.random(), 1) for _ in range(200)]
    wrong = [dice.random() < score for score in scores]
    assert trade_off(scores, wrong).auroc == pytest.approx(roc_auc_score(wrong, scores))

    curve = trade_off([0.9, 0.5, 0.5, 0.1], [True, True, False, False])
    assert [curve.at(share).missed for share in (0, 0.25, 0.5, 0.75)] == [1, 0.5, 0.25, 0]


def test_the_site_starts_without_the_numeric_libraries():
    code = (
        "import sys, hitl_site.wsgi, hitl_site.urls, hitl_site.worker.jobs;"
        "print({'numpy', 'scipy', 'sklearn'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
