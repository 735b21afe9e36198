"""Cross-validate learned risk by person on a history file, beside simpler methods.

python -m tests.benchmarks.learned_risk history.jsonl
"""

import random
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean, quantiles

from approvals.insights.backtest.history import read_history
from approvals.insights.learning.evaluation import (
    held_out_scores,
    learned,
    rate_per_tool,
    trade_off,
)
from approvals.insights.learning.signals import Runs
from approvals.insights.learning.training import examples_in, train

SHUFFLES = 10
RESAMPLES = 500


def names_only(examples):
    def stripped(example):
        names = {k: v for k, v in example.signals.items() if k.startswith(("agent:", "model:"))}
        return replace(example, signals=names)

    score = learned([stripped(example) for example in examples])
    return lambda example: score(stripped(example))


METHODS = {
    "Rate per tool": rate_per_tool,
    "Tool, agent and model": names_only,
    "Learned risk": learned,
}


def figures(examples, scores, picked):
    curve = trade_off([scores[i] for i in picked], [examples[i].wrong for i in picked])
    return curve.auroc, curve.at(0.7).missed, curve.at(0.75).missed


def row(examples, shuffles, people):
    calls = {person: [] for person in people}
    for index, example in enumerate(examples):
        calls[example.person].append(index)
    everyone = [index for indexes in calls.values() for index in indexes]
    means = map(fmean, zip(*(figures(examples, s, everyone) for s in shuffles), strict=True))
    chance = random.Random(0)
    resampled = [
        figures(
            examples,
            shuffles[turn % SHUFFLES],
            [index for person in chance.choices(people, k=len(people)) for index in calls[person]],
        )
        for turn in range(RESAMPLES)
    ]
    cells = []
    for mean, draws, style in zip(
        means, zip(*resampled, strict=True), (".3f", ".1%", ".1%"), strict=True
    ):
        low, *_, high = quantiles(draws, n=40)
        cells.append(f"{mean:{style}} ({low:{style}} to {high:{style}})")
    return " | ".join(cells)


def main(path):
    started = time.perf_counter()
    with path.open("rb") as file:
        examples = examples_in(read_history(file))
    model = train(examples)
    print(f"Reading and training: {time.perf_counter() - started:.1f} s")
    with path.open("rb") as file:
        lines, runs = list(read_history(file)), Runs()
    started = time.perf_counter()
    for line in lines:
        model.estimate(line.tool, runs.follow(line))
    print(f"Scoring: {(time.perf_counter() - started) / len(lines) * 1000:.2f} ms a call")

    people = sorted({example.person for example in examples})
    wrong = sum(example.wrong for example in examples)
    print(f"{len(people)} people, {len(examples)} judged calls, {wrong} wrong")
    print("| Method | AUROC | Missed at 70% reviewed | Missed at 75% reviewed |")
    for name, method in METHODS.items():
        shuffles = [held_out_scores(examples, method, shuffle) for shuffle in range(SHUFFLES)]
        print(f"| {name} | {row(examples, shuffles, people)} |")
    aurocs = [figures(examples, scores, range(len(examples)))[0] for scores in shuffles]
    print(f"Its AUROC by split into folds: {min(aurocs):.3f} to {max(aurocs):.3f}")
    alone = held_out_scores(examples, folds=len(people))
    auroc, missed, _ = figures(examples, alone, range(len(examples)))
    print(f"With a fold for each person: {auroc:.3f}, and {missed:.1%} missed at 70% reviewed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
