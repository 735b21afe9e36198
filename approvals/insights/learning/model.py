"""A trained model: a few tables of numbers, which score a call by adding up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from approvals.insights.learning.signals import Signals

REASONS_GIVEN = 3
WORDS_QUOTED = 2
SMALLEST_REASON = 0.1  # in log odds
FARTHEST = 2.0  # an outlier counts as no more than this, in twice the spread
# When it is above its mean, and when it is not.
_MEASURES = {
    "cost": ("It costs more than most", "It costs less than most"),
    "doubt": ("The agent is less sure than usual", "The agent is as sure as usual, or more"),
    "values": ("The call has many values", "The call has few values"),
    "twice": ("One identifier appears twice in it", "No identifier appears twice in it"),
    "failures": ("Earlier calls in the run failed", "Few or no earlier calls failed"),
    "last_failed": ("The call before it failed", "It does not follow a failure"),
    "repeat": ("It repeats an earlier call exactly", "It repeats no earlier call"),
    "unfetched": (
        "It uses an identifier that no earlier call returned",
        "It uses no identifier that was not looked up",
    ),
    "unchosen": (
        "The agent picked the record itself, and left others like it unread",
        "The person named the record, or the agent read all like it",
    ),
    "turns": ("The conversation is long", "The conversation is short"),
    "undiscussed": (
        "Many of its values were not in the last messages",
        "Few of its values are missing from the last messages",
    ),
    "refusals": ("The agent said no to something earlier", "The agent has seldom or never said no"),
}
ABOUT_TALK = ("turns", "undiscussed", "refusals")
NO_TALK = "No conversation came before it"
_SOURCES = {
    "nowhere": "was neither said nor looked up",
    "conversation": "was said, and is in no earlier result",
    "results": "comes from an earlier result, not from the record it acts on",
    "record": "is in the record it acts on",
}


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


def about_wording(words: list[str], *, raises: bool) -> str:
    quoted = " and ".join(f"“{word}”" for word in words)
    calls = "wrong" if raises else "right"
    return f"The agent's last message reads like those before {calls} calls ({quoted})"


def in_words(name: str, *, above: bool, raises: bool) -> str:
    if name in _MEASURES:
        return _MEASURES[name][0 if above else 1]
    kind, _, category = name.partition(":")
    field, _, value = category.rpartition("=")
    if kind == "record":
        return f"The record it acts on has {field} {value}"
    if kind == "source":
        return f"Its {field} {_SOURCES[value]}"
    return f"The {kind} {category} is wrong {'more' if raises else 'less'} often than others"
