"""The geometry of charts, in percent, so that they stretch while their text keeps its size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from approvals.insights.calibration.statistics import Rate

MOST_LABELS = 5


@dataclass(frozen=True)
class Span:
    name: str
    start: float
    size: float


@dataclass(frozen=True)
class Column:
    left: float
    width: float
    label: str
    title: str
    parts: list[Span]  # from the top of the chart down
    interval: Span | None = None

    @property
    def middle(self) -> float:
        return self.left + self.width / 2

    @property
    def top(self) -> float:
        return min((part.start for part in self.parts), default=100)


@dataclass(frozen=True)
class Columns:
    columns: list[Column]
    gridlines: list[tuple[float, str]]


def stacked(parts: Mapping[str, float], whole: float) -> list[Span]:
    spans, start = [], 0.0
    for name, amount in parts.items():
        if amount:
            spans.append(Span(name, start, 100 * amount / whole))
            start += spans[-1].size
    return spans


def totals_chart(stacks: Sequence[tuple[str, Mapping[str, int]]]) -> Columns:
    top = _round_up(max(2, *(sum(parts.values()) for _, parts in stacks)))
    every = ceil(len(stacks) / MOST_LABELS)
    columns = [
        Column(
            *_place(index, len(stacks), filled=0.74),
            label=label if index % every == every // 2 else "",
            title=f"{label}: " + ", ".join(f"{total:,} {name}" for name, total in parts.items()),
            parts=_upright(stacked(parts, top)),
        )
        for index, (label, parts) in enumerate(stacks)
    ]
    return Columns(columns, [(100 - 50 * n, f"{top * n / 2:,.0f}") for n in range(3)])


def rates_chart(rates: Sequence[tuple[str, Rate | None]]) -> Columns:
    top = _round_up(max([2.0, *(100 * rate.high for _, rate in rates if rate)])) / 100
    columns = []
    for index, (label, rate) in enumerate(rates):
        parts, interval, title = [], None, f"{label}: no decisions"
        if rate:
            parts, title = stacked({"rejected": rate.value}, top), f"{label}: {rate.value:.0%}"
            interval = Span("", 100 - 100 * rate.high / top, 100 * (rate.high - rate.low) / top)
        place = _place(index, len(rates), filled=0.5)
        columns.append(Column(*place, label, title, _upright(parts), interval))
    return Columns(columns, [(100 - 50 * n, f"{top * n / 2:.0%}") for n in range(3)])


def _place(index: int, of: int, filled: float) -> tuple[float, float]:
    width = min(100 / of * filled, 12)
    return 100 * (index + 0.5) / of - width / 2, width


def _upright(spans: list[Span]) -> list[Span]:
    return [Span(span.name, 100 - span.start - span.size, span.size) for span in spans]


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    unit = 10.0 ** floor(log10(value))
    steps = (2, 4, 6, 8, 10) if unit == 1 else (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
    return next(step * unit for step in steps if step * unit >= value)
