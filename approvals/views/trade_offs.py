"""The plot of the share reviewed against the wrong actions missed, on a square of 100."""

from approvals.insights.learning.evaluation import TradeOff

TICKS = [(share, 100 - share) for share in range(0, 101, 25)]


def line_of(curve: TradeOff) -> str:
    return " ".join(f"{100 * p.reviewed:.1f},{100 * (1 - p.missed):.1f}" for p in curve.points)
