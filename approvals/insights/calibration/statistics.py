"""Rates with 95% intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Rate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """Spot checks of actions that each had the same chance of being picked."""

    chance: float
    checked: int
    wrong: int


def wilson(hits: float, trials: float) -> Rate | None:
    if not trials:
        return None
    value, pull = hits / trials, Z**2 / trials
    centre = (value + pull / 2) / (1 + pull)
    reach = sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Rate(value, centre - reach if hits else 0, centre + reach if value < 1 else 1)


def weighted_rate(samples: Iterable[Sample]) -> Rate | None:
    """Each check stands for 1 / chance actions.

    Unequal weights tell less than as many equal ones, so the interval is Wilson's for Kish's
    effective sample size.
    """
    total = wrong = squares = 0.0
    for sample in samples:
        total += sample.checked / sample.chance
        wrong += sample.wrong / sample.chance
        squares += sample.checked / sample.chance**2
    if not total:
        return None
    effective = total**2 / squares
    return wilson(effective * (wrong / total), effective)


def hits_missing(hits: int, trials: int, target: float) -> int:
    """How many more hits in a row would lift the lower bound to the target."""
    misses = trials - hits
    # The bound is reached where (1 - target) * n - misses = Z * sqrt(n * target * (1 - target)).
    spare, spread = 1 - target, Z * sqrt(target * (1 - target))
    root = (spread + sqrt(spread**2 + 4 * spare * misses)) / (2 * spare)
    return max(0, ceil(root**2) - trials)
