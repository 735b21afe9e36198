"""What a tool's clean approval rate says about its review."""

from dataclasses import dataclass
from typing import Literal

from approvals.insights.calibration.statistics import hits_missing, wilson

MIN_DECISIONS = 10
AUTOMATE_FROM = 0.95

Kind = Literal["wait", "automate", "keep", "investigate", "remove"]
_BANDS: tuple[tuple[float, Kind], ...] = (
    (AUTOMATE_FROM, "automate"),
    (0.80, "keep"),
    (0.50, "investigate"),
)
_WORDS: dict[Kind, str] = {
    "wait": "Too few decisions",
    "automate": "Candidate for automatic approval",
    "keep": "Keep the review",
    "investigate": "Look at why the agent proposes this",
    "remove": "Take the tool away from the agent",
}


@dataclass(frozen=True)
class Advice:
    kind: Kind
    provisional: bool = False
    missing: int = 0  # decisions until there is advice, or clean ones until `automate` is firm

    def __str__(self) -> str:
        return _WORDS[self.kind]


def advise(clean: int, decided: int) -> Advice:
    rate = wilson(clean, decided)
    if rate is None or decided < MIN_DECISIONS:
        return Advice("wait", missing=MIN_DECISIONS - decided)
    for start, kind in _BANDS:
        if rate.value >= start:
            missing = hits_missing(clean, decided, start) if kind == "automate" else 0
            return Advice(kind, provisional=rate.low < start, missing=missing)
    return Advice("remove", provisional=rate.high >= _BANDS[-1][0])
