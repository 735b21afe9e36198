"""Simulations: the advised threshold keeps its bound as often as it claims."""

from random import Random

import pytest
from scipy.stats import beta

from approvals.insights.second_opinion.bounds import (
    CONFIDENCE,
    Finding,
    run_that_breaks,
    threshold_for,
    wrong_actions_needed,
)
from approvals.insights.second_opinion.evidence import Evidence, Judged

TRIALS = 4_000
# Three standard errors of the simulation itself.
NOISE = 3 * (CONFIDENCE * (1 - CONFIDENCE) / TRIALS) ** 0.5
# How a reader scores wrong actions, and the true share of them under a threshold.
READERS = {
    "good": (lambda dice: dice.betavariate(4, 1), lambda t: t**4),
    "useless": (lambda dice: dice.random(), lambda t: t),
    "coarse": (lambda dice: int(dice.random() ** 0.5 * 20) / 20, lambda t: t**2),
    "split": (lambda dice: dice.betavariate(0.5, 0.2), beta(0.5, 0.2).cdf),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("wrong", "bound"), [(59, 0.05), (124, 0.05), (46, 0.1)])
def test_the_threshold_keeps_its_bound(reader, wrong, bound):
    (score, share_under), dice = READERS[reader], Random(wrong)
    samples = ([score(dice) for _ in range(wrong)] for _ in range(TRIALS))
    kept = sum(share_under(threshold_for(s, bound)) <= bound for s in samples) / TRIALS

    assert kept >= CONFIDENCE - NOISE
    assert reader == "coarse" or kept <= CONFIDENCE + 0.005 + NOISE  # and is no stricter than that


def test_it_keeps_it_when_mistakes_come_in_conversations():
    dice, kept = Random(0), 0
    for _ in range(1_000):
        shared = [dice.random() for _ in range(60)]
        sample = [Judged(p, True, str(n)) for n, p in enumerate(shared) for _ in range(5)]
        kept += Evidence(sample, 0.05).threshold <= 0.05
    assert kept >= 930


def test_too_few_decisions_give_a_count_and_no_threshold():
    needed = wrong_actions_needed(0.05)
    assert (needed, threshold_for([1] * 58, 0.05), threshold_for([1] * 59, 0.05)) == (59, None, 1)
    sample = [Judged(0.9, n < 9, str(n)) for n in range(90)]
    assert "needs 59 conversations with a wrong action, and has 9. That is about 500 more" in (
        Evidence(sample, 0.05).advice
    )


def suspended_within(wrong_actions, miss_rate, dice, spot_check_rate=0.05):
    findings = []
    for _ in range(wrong_actions):
        ran_alone = dice.random() < miss_rate
        if not ran_alone or dice.random() < spot_check_rate:
            findings.append(Finding(ran_alone, spot_check_rate))
            if ran_alone and run_that_breaks(findings, 0.05):
                return True
    return False


def test_a_broken_bound_is_noticed_and_a_kept_one_seldom_is():
    dice = Random(0)
    assert sum(suspended_within(500, 0.05, dice) for _ in range(400)) <= 20
    assert sum(suspended_within(500, 0.4, dice) for _ in range(400)) >= 390


def test_a_good_past_does_not_hide_a_bad_present():
    findings = [Finding(False, 1)] * 1_000 + [Finding(True, 1)] * 3
    assert (run_that_breaks(findings[:-1], 0.05), len(run_that_breaks(findings, 0.05))) == ([], 3)
