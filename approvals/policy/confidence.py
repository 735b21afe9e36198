from typing import Literal

from approvals.policy.vocabulary import fold

_CERTAINTY_TENTHS = {"high": 2, "medium": 1, "low": 0}


def infer_confidence(
    sources_found: int, sources_agree: bool, certainty: Literal["high", "medium", "low"]
) -> float:
    """Estimate confidence, from 0 to 1, from the evidence behind an action.

    Each source adds 0.2, up to 0.6; agreement adds 0.2; high certainty adds 0.2 and medium 0.1.
    Conflicting sources keep the result under 0.6, which is where the policy asks for guidance.
    """
    if sources_found < 0:
        raise ValueError("sources_found cannot be negative.")
    if fold(certainty) not in _CERTAINTY_TENTHS:
        raise ValueError(f"certainty must be high, medium or low, not {certainty!r}.")
    tenths = (
        2 * min(sources_found, 3) + 2 * bool(sources_agree) + _CERTAINTY_TENTHS[fold(certainty)]
    )
    conflicting = sources_found > 1 and not sources_agree
    return (min(tenths, 5) if conflicting else tenths) / 10
