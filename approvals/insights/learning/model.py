"""A trained model: a few tables of numbers, which score a call by adding up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from approvals.insights.learning.signals import Signals

REASONS_GIVEN = 3
SMALLEST_REASON = 0.1  # in log odds
FARTHEST = 2.0  # an outlier counts as no more than this, in twice the spread
SUREST = 0.01  # a language model's 0 or 1 is taken as this far from it

# When it is above its mean, and when it is not.
_MEASURES = {
    "cost": ("It costs more than most", "It costs less than most"),
    "doubt": ("The agent is less sure than usual", "The agent is as sure as usual, or more"),
}


class Scale(BaseModel):
    mean: float
    spread: float


class ToolModel(BaseModel):
    judged: int
    wrong: int
    offset: float = 0

    @property
    def in_words(self) -> str:
        return f"{self.wrong:,} of {self.judged:,} judged calls of this tool were wrong"


class Blend(BaseModel):
    """A second regression, for the calls that have a second opinion. It works on log odds."""

    intercept: float
    risk: float
    opinion: float


@dataclass(frozen=True)
class Estimate:
    risk: float
    reasons: list[str]


def scaled(signals: Signals, scales: dict[str, Scale]) -> Iterator[tuple[str, float]]:
    for name, scale in scales.items():
        distance = (signals.get(name, scale.mean) - scale.mean) / (2 * scale.spread)
        yield name, max(-FARTHEST, min(FARTHEST, distance))
    yield from ((name, value) for name, value in signals.items() if ":" in name)


def log_odds(chance: float) -> float:
    chance = max(SUREST, min(1 - SUREST, chance))
    return math.log(chance / (1 - chance))


def _chance(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


class RiskModel(BaseModel):
    """Logistic regression."""

    intercept: float
    weights: dict[str, float]
    scales: dict[str, Scale]
    tools: dict[str, ToolModel]
    blend: Blend | None = None

    @property
    def usual_risk(self) -> float:
        tools = self.tools.values()
        return sum(tool.wrong for tool in tools) / sum(tool.judged for tool in tools)

    def risk(self, tool: str, signals: Signals, opinion: float | None = None) -> float:
        risk = _chance(self.intercept + sum(self._effects(tool, signals).values()))
        if (blend := self.blend) and opinion is not None:
            both = blend.risk * log_odds(risk) + blend.opinion * log_odds(opinion)
            risk = _chance(blend.intercept + both)
        # Nothing that was learned can vouch for a tool that nobody has judged.
        return round(risk if tool in self.tools else max(risk, self.usual_risk), 6)

    def estimate(self, tool: str, signals: Signals, opinion: float | None = None) -> Estimate:
        """The reasons are what moved the risk furthest in the direction it went."""
        risk, effects = self.risk(tool, signals, opinion), self._effects(tool, signals)
        effects["opinion"] = log_odds(risk) - log_odds(self.risk(tool, signals))
        raises = risk >= self.usual_risk
        moved = {name: effect if raises else -effect for name, effect in effects.items()}
        telling = [name for name in moved if moved[name] >= SMALLEST_REASON]
        names = sorted(telling, key=lambda name: -moved[name]) or ["tool"]
        names = names if tool in self.tools else list(dict.fromkeys(["tool", *names]))
        reasons = [self._in_words(name, tool, signals, raises=raises) for name in names]
        return Estimate(risk, reasons[:REASONS_GIVEN])

    def _effects(self, tool: str, signals: Signals) -> dict[str, float]:
        shared = {n: value * self.weights.get(n, 0) for n, value in scaled(signals, self.scales)}
        return {"tool": self.tools[tool].offset if tool in self.tools else 0} | shared

    def _in_words(self, name: str, tool: str, signals: Signals, *, raises: bool) -> str:
        if name == "tool" and tool in self.tools:
            return self.tools[tool].in_words
        if name == "tool":
            return "Nobody has decided on this tool yet, so this is a guess"
        if name == "opinion":
            return f"The second opinion {'raises' if raises else 'lowers'} it"
        if name in _MEASURES:
            return _MEASURES[name][signals[name] <= self.scales[name].mean]
        kind, _, category = name.partition(":")
        return f"The {kind} {category} is wrong {'more' if raises else 'less'} often than others"
