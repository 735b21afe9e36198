"""Describe a call in the few numbers that say as much about new people as about known ones."""

import math

from approvals.insights.backtest.history import Line
from approvals.policy.facts import resolve_facts

# A name with a colon is a category that applies. Any other is a measure.
Signals = dict[str, float]


def signals_of(line: Line) -> Signals:
    found: Signals = {f"agent:{line.agent}": 1} | ({f"model:{line.model}": 1} if line.model else {})
    if line.facts:
        facts, _ = resolve_facts(line.facts, line.call(), limited_up_to=0)
        if facts.amount is not None:
            found["cost"] = round(math.log10(1 + facts.amount), 4)
        if "confidence" not in facts.assumed:
            found["doubt"] = round(float(1 - facts.confidence), 4)
    return found
