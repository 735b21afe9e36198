"""The statistics behind "miss at most 5%". They assume nothing about how a model scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, exp, lgamma, log

CONFIDENCE = 0.95
# An exemption is suspended once its misses are this many times likelier...
STRONG_EVIDENCE = 20
# ...at odds of missing this many times the bound's, than at the bound itself.
WORSE_BY = 3


def wrong_actions_needed(miss_at_most: float) -> int:
    """With fewer, even the lowest of their scores may be too high a threshold."""
    return ceil(log(1 - CONFIDENCE) / log(1 - miss_at_most))


def threshold_for(scores: Iterable[float], miss_at_most: float) -> float | None:
    """From the scores of a random sample of wrong actions. None if they are too few.

    Under the k-th lowest lie more than `miss_at_most` of all wrong actions only if fewer than k of
    the sample fell into that share, which is a binomial chance.
    """
    ordered = sorted(scores)
    size, chance, threshold = len(ordered), 0.0, None
    for below, score in enumerate(ordered):
        ways = lgamma(size + 1) - lgamma(below + 1) - lgamma(size - below + 1)
        chance += exp(ways + below * log(miss_at_most) + (size - below) * log(1 - miss_at_most))
        if chance > 1 - CONFIDENCE:
            break
        threshold = score
    return threshold


@dataclass(frozen=True)
class Finding:
    """An action that turned out to be wrong."""

    ran_alone: bool
    spot_check_rate: float


def run_that_breaks(findings: Sequence[Finding], miss_at_most: float) -> Sequence[Finding]:
    """The latest findings, if they show the bound broken. Give them oldest first.

    This is Page's cumulative sum, so a good past cannot hide a bad present.
    """
    total, start = 0.0, 0
    for index, finding in enumerate(findings):
        # A miss is seen only if it is spot-checked, while every catch is.
        seen = miss_at_most * finding.spot_check_rate
        expected = seen / (seen + 1 - miss_at_most)
        total += finding.ran_alone * log(WORSE_BY) - log(1 + (WORSE_BY - 1) * expected)
        if total <= 0:
            total, start = 0, index + 1
    return findings[start:] if total >= log(STRONG_EVIDENCE) else []
