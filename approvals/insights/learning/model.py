"""A trained model: a few tables of numbers, which score a call by adding up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from approvals.insights.learning.reasons import ABOUT_TALK, NO_TALK, about_wording, in_words
from approvals.insights.learning.signals import Signals

REASONS_GIVEN = 3
WORDS_QUOTED = 2
SMALLEST_REASON = 0.1  # in log odds
FARTHEST = 2.0  # an outlier counts as no more than this, in twice the spread


class Scale(BaseModel):
    mean: float
    spread: float


class ToolModel(BaseModel):
    """What is particular to one tool."""

    judged: int
    wrong: int
    offset: float = 0
    weights: dict[str, float] = {}

    @property
    def in_words(self) -> str:
        return f"{self.wrong:,} of {self.judged:,} judged calls of this tool were wrong"


@dataclass(frozen=True)
class Estimate:
    risk: float
    reasons: list[str]


def scaled(signals: Signals, scales: dict[str, Scale]) -> Iterator[tuple[str, float]]:
    for name, scale in scales.items():
        distance = (signals.get(name, 0) - scale.mean) / (2 * scale.spread)
        yield name, max(-FARTHEST, min(FARTHEST, distance))
    yield from ((name, value) for name, value in signals.items() if ":" in name)


class RiskModel(BaseModel):
    """Logistic regression, with weights that all tools share and some for each."""

    intercept: float
    weights: dict[str, float]
    scales: dict[str, Scale]
    tools: dict[str, ToolModel]

    @property
    def usual_risk(self) -> float:
        tools = self.tools.values()
        return sum(tool.wrong for tool in tools) / sum(tool.judged for tool in tools)

    def risk(self, tool: str, signals: Signals) -> float:
        return self._risk(tool, self._effects(tool, signals))

    def estimate(self, tool: str, signals: Signals) -> Estimate:
        """The reasons are what moved the risk furthest in the direction it went."""
        effects = self._effects(tool, signals)
        risk = self._risk(tool, effects)
        direction = 1 if risk >= self.usual_risk else -1
        known = self.tools.get(tool)
        words = {name: effects.pop(name) for name in list(effects) if name.startswith("word:")}
        effects["wording"] = sum(words.values())
        if "turns" not in signals:
            effects["silence"] = sum(effects.pop(name, 0) for name in ABOUT_TALK)
        reasons = [] if known else ["Nobody has decided on this tool yet, so this is a guess"]
        for name in sorted(effects, key=lambda name: -direction * effects[name]):
            if len(reasons) == REASONS_GIVEN or direction * effects[name] < SMALLEST_REASON:
                break
            if name == "tool" and known:
                reasons.append(known.in_words)
            elif name == "silence":
                reasons.append(NO_TALK)
            elif name == "wording":
                telling = sorted(words, key=lambda word: -direction * words[word])[:WORDS_QUOTED]
                quoted = [w.removeprefix("word:") for w in telling if direction * words[w] > 0]
                reasons.append(about_wording(quoted, raises=direction > 0))
            else:
                above = name in self.scales and signals.get(name, 0) > self.scales[name].mean
                reasons.append(in_words(name, above=above, raises=direction > 0))
        return Estimate(risk, reasons or [self.tools[tool].in_words])

    def _effects(self, tool: str, signals: Signals) -> dict[str, float]:
        own = self.tools.get(tool) or ToolModel(judged=0, wrong=0)
        return {"tool": own.offset} | {
            name: value * (self.weights.get(name, 0) + own.weights.get(name, 0))
            for name, value in scaled(signals, self.scales)
        }

    def _risk(self, tool: str, effects: dict[str, float]) -> float:
        log_odds = self.intercept + sum(effects.values())
        risk = (1 + math.tanh(log_odds / 2)) / 2
        # Nothing that was learned can vouch for a tool that nobody has judged.
        return round(risk if tool in self.tools else max(risk, self.usual_risk), 6)
