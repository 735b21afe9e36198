"""Cross-validate learned risk by person on a history file, beside each tool's rate.

python -m tests.benchmarks.learned_risk history.jsonl
"""

import random
import sys
from pathlib import Path
from statistics import fmean, quantiles

from approvals.insights.backtest.history import read_history
from approvals.insights.learning.evaluation import (
    held_out_scores,
    learned,
    rate_per_tool,
    trade_off,
)
from approvals.insights.learning.training import examples_in

SHUFFLES = 10
RESAMPLES = 500


METHODS = {"Rate per tool": rate_per_tool, "Learned risk": learned}


def figures(examples, scores, picked):
    curve = trade_off([scores[i] for i in picked], [examples[i].wrong for i in picked])
    return curve.auroc, curve.at(0.7).missed, curve.at(0.5).missed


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
    with path.open("rb") as file:
        examples = examples_in(read_history(file))
    people = sorted({example.person for example in examples})
    wrong = sum(example.wrong for example in examples)
    print(f"{len(people)} people, {len(examples)} judged calls, {wrong} wrong")
    print("| Method | AUROC | Missed at 70% reviewed | Missed at 50% reviewed |")
    for name, method in METHODS.items():
        shuffles = [held_out_scores(examples, method, shuffle) for shuffle in range(SHUFFLES)]
        print(f"| {name} | {row(examples, shuffles, people)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
