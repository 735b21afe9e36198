from random import Random

import pytest
from scipy.stats import binomtest

from approvals.insights.calibration.records import advise
from approvals.insights.calibration.statistics import Sample, hits_missing, weighted_rate, wilson
from approvals.templatetags.figures import percent


@pytest.mark.parametrize("trials", [1, 2, 10, 73, 1_000])
def test_wilson_intervals_match_scipy(trials):
    for hits in {0, 1, trials // 3, trials - 1, trials}:
        theirs = binomtest(hits, trials).proportion_ci(method="wilson")
        ours = wilson(hits, trials)
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high), abs=1e-12)


def test_no_data_has_no_rate():
    assert wilson(0, 0) is None
    assert weighted_rate([]) is None
    assert weighted_rate([Sample(0.05, checked=0, wrong=0)]) is None


def test_at_one_rate_the_weighted_interval_is_the_plain_one():
    assert vars(weighted_rate([Sample(0.05, 40, 3)])) == pytest.approx(vars(wilson(3, 40)))


def test_a_check_counts_for_as_many_actions_as_it_stands_for():
    rate = weighted_rate([Sample(1, checked=100, wrong=0), Sample(0.1, checked=10, wrong=5)])

    # 50 wrong of 200 actions, known as well as from 200² / (100 + 10 * 10²) equal checks.
    effective = 200**2 / 1_100
    assert vars(rate) == pytest.approx(vars(wilson(effective / 4, effective)))


@pytest.mark.parametrize(
    "tools",
    [
        [(1_500, 0.05, 0.08)],  # actions, sampling rate, miss rate
        [(1_500, 0.05, 0.10), (300, 1, 0.02)],
        [(1_500, 0.05, 0.06), (400, 0.25, 0.15), (100, 1, 0.05)],
    ],
)
def test_the_interval_holds_a_known_miss_rate_about_as_often_as_it_claims(tools):
    dice, rounds, held = Random(7), 600, 0
    truth = sum(size * miss for size, _, miss in tools) / sum(size for size, *_ in tools)

    for _ in range(rounds):
        samples = []
        for size, chance, miss in tools:
            picked = [dice.random() < miss for _ in range(size) if dice.random() < chance]
            samples.append(Sample(chance, len(picked), sum(picked)))
        rate = weighted_rate(samples)
        held += rate.low <= truth <= rate.high

    assert 0.925 <= held / rounds <= 0.985


@pytest.mark.parametrize(
    ("clean", "decided", "kind", "provisional"),
    [
        (0, 0, "wait", False),
        (9, 9, "wait", False),
        (12, 12, "automate", True),
        (72, 72, "automate", True),
        (73, 73, "automate", False),
        (19, 20, "automate", True),
        (8, 10, "keep", True),
        (180, 200, "keep", False),
        (5, 10, "investigate", True),
        (140, 200, "investigate", False),
        (4, 10, "remove", True),
        (0, 10, "remove", False),
    ],
)
def test_advice_is_provisional_until_the_interval_agrees(clean, decided, kind, provisional):
    advice = advise(clean, decided)

    assert (advice.kind, advice.provisional) == (kind, provisional)


def test_advice_says_how_many_decisions_are_missing():
    assert (advise(3, 4).missing, advise(12, 12).missing, advise(73, 73).missing) == (6, 61, 0)
    for misses in range(6):
        more = hits_missing(40 - misses, 40, 0.95)
        enough, one_less = (wilson(n - misses, n).low for n in (40 + more, 39 + more))
        assert one_less < 0.95 <= enough


def test_rounding_never_hides_a_miss_or_passes_the_line():
    shares = [0, 0.0004, 0.034, wilson(12, 12).low, wilson(72, 72).low, 0.9996, 1]

    assert [*map(percent, shares)] == ["0%", "<0.1%", "3.4%", "76%", "94.9%", ">99.9%", "100%"]
