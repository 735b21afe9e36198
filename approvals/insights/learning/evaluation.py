"""Measure a model only on people whom it was not trained on."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby

from pydantic import BaseModel

from approvals.insights.learning.training import Example, fit

FOLDS = 5
STEPS = 20

Scorer = Callable[[Example], float]


class Point(BaseModel):
    reviewed: float
    missed: float
    risk_from: float  # the lowest score that is reviewed


class TradeOff(BaseModel):
    auroc: float
    points: list[Point]

    def at(self, reviewed: float) -> Point:
        return min(self.points, key=lambda point: abs(point.reviewed - reviewed))


def learned(examples: Sequence[Example]) -> Scorer:
    model = fit(examples)
    return lambda example: model.risk(example.tool, example.signals, example.opinion)


def rate_per_tool(examples: Sequence[Example]) -> Scorer:
    usual = sum(example.wrong for example in examples) / len(examples)
    tallies: dict[str, tuple[float, int]] = {}
    for example in examples:
        wrong, judged = tallies.get(example.tool, (usual, 1))
        tallies[example.tool] = wrong + example.wrong, judged + 1
    rates = {tool: wrong / judged for tool, (wrong, judged) in tallies.items()}
    return lambda example: rates.get(example.tool, usual)


def held_out_scores(
    examples: Sequence[Example],
    method: Callable[[Sequence[Example]], Scorer] = learned,
    shuffle: int = 0,
    folds: int = FOLDS,
) -> list[float] | None:
    """Cross-validated by person. None if all the wrong calls, or right ones, are in one fold."""
    people = sorted(
        {example.person for example in examples},
        key=lambda person: hashlib.sha256(ascii((shuffle, person)).encode()).digest(),
    )
    fold_of = {person: index % folds for index, person in enumerate(people)}
    scorers = {}
    for fold in set(fold_of.values()):
        others = [example for example in examples if fold_of[example.person] != fold]
        if len({example.wrong for example in others}) < 2:
            return None
        scorers[fold] = method(others)
    return [scorers[fold_of[example.person]](example) for example in examples]


def trade_off(scores: Sequence[float], wrong: Sequence[bool]) -> TradeOff:
    """Review the riskiest first. Calls with equal scores count as taken in random order."""
    ranked = sorted(zip(scores, wrong, strict=True), reverse=True)
    caught_by_call: list[float] = []
    for _, group in groupby(ranked, key=lambda pair: pair[0]):
        tied = [is_wrong for _, is_wrong in group]
        caught_by_call += [sum(tied) / len(tied)] * len(tied)
    caught = [0, *accumulate(caught_by_call)]
    total, total_wrong = len(ranked), sum(wrong)

    points = []
    for step in range(STEPS + 1):
        count = round(total * step / STEPS)
        missed = max(0, 1 - caught[count] / total_wrong)
        risk_from = ranked[count - 1][0] if count else 1
        points.append(Point(reviewed=step / STEPS, missed=round(missed, 6), risk_from=risk_from))
    # Mann-Whitney, from the ranks of the wrong calls.
    rank_sum = sum(share * (total - index) for index, share in enumerate(caught_by_call))
    pairs_in_order = rank_sum - total_wrong * (total_wrong + 1) / 2
    return TradeOff(auroc=pairs_in_order / (total_wrong * (total - total_wrong)), points=points)
