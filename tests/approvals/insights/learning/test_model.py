import json
import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from approvals.insights.learning.evaluation import held_out_scores, trade_off
from approvals.insights.learning.model import RiskModel
from approvals.insights.learning.signals import signals_of
from approvals.insights.learning.training import TooLittleHistory, examples_in, train
from tests.approvals.insights.backtest.logs import line, parsed, refunds


@pytest.fixture(scope="module")
def examples():
    return examples_in(parsed(refunds(200)))


@pytest.fixture(scope="module")
def model(examples):
    return train(examples)


def estimates(model, lines):
    return [model.estimate(each.tool, signals_of(each)) for each in parsed(lines)]


def test_it_finds_what_goes_with_rejection_and_says_so(model):
    lines = list(refunds(30, seed=1))
    for refund, estimate in zip(lines[1::2], estimates(model, lines)[1::2], strict=True):
        is_hasty = refund["model"] == "hasty"
        assert (estimate.risk > 0.5) == is_hasty
        often = "more" if is_hasty else "less"
        assert (
            estimate.reasons[0] == f"The model {refund['model']} is wrong {often} often than others"
        )


def test_with_only_names_to_go_by_it_is_the_plain_regression_on_them(examples, model):
    table = DictVectorizer().fit_transform([e.signals | {e.tool: 1} for e in examples])
    plain = LogisticRegression().fit(table, [e.wrong for e in examples]).predict_proba(table)[:, 1]
    assert [model.risk(e.tool, e.signals) for e in examples] == pytest.approx(plain, abs=1e-3)


def test_a_second_opinion_counts_for_as_much_as_it_has_earned(examples, model):
    dice, (refund, *_) = Random(0), examples
    good = train([replace(e, opinion=0.9 if e.wrong else 0.1) for e in examples])
    useless = train([replace(e, opinion=dice.random()) for e in examples])

    def spread(trained):
        low, high = (trained.risk("refund", refund.signals, p) for p in (0.1, 0.9))
        return high - low

    assert (spread(good) > 0.8, abs(spread(useless)) < 0.2, spread(model)) == (True, True, 0)
    assert good.risk("refund", refund.signals) == model.risk("refund", refund.signals)
    assert "The second opinion raises it" in good.estimate("refund", refund.signals, 0.9).reasons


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


def test_a_tool_that_nobody_judged_is_never_called_safe(model):
    (estimate,) = estimates(model, [line("wipe_disk")])
    assert estimate.risk >= round(model.usual_risk, 6)
    assert "Nobody has decided on this tool" in estimate.reasons[0]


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
