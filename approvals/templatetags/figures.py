"""Numbers and charts, for the calibration pages."""

from collections.abc import Iterable
from decimal import Decimal

from django import template
from django.utils.html import format_html

from approvals.insights.calibration import charts
from approvals.insights.calibration.counts import Figure
from approvals.insights.calibration.records import Record
from approvals.insights.calibration.report import Band, Line, Period
from approvals.insights.calibration.statistics import Rate

register = template.Library()
NOTHING = "\N{EN DASH}"


@register.filter
def number(total: int) -> str:
    return f"{total:,}"


@register.filter
def linked(figure: Figure | None, what: str = "") -> str:
    """`what` says what is counted, where the number alone would be a poor link."""
    if not figure or not figure.total:
        return format_html(
            '<span class="quiet">{}</span>', f"0 {what}".strip() if figure else NOTHING
        )
    return format_html('<a href="{}">{}</a>', figure.link, f"{figure.total:,} {what}".strip())


@register.filter
def percent(share: float | Decimal | None) -> str:
    """With a decimal near the ends, where whole numbers would hide what matters."""
    if not isinstance(share, int | float | Decimal):
        return NOTHING
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if 0.1 <= share < 0.945 else f"{share:.1%}".replace(".0%", "%")


@register.filter
def bounds(rate: Rate | None) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}" if rate else ""


@register.filter
def hours(seconds: float) -> str:
    if seconds >= 3_570:
        return f"{seconds / 3_600:,.1f} h"
    return "<1 min" if 0 < seconds < 60 else f"{seconds / 60:.0f} min"


@register.filter
def at(position: float) -> str:
    """A coordinate of a chart."""
    return f"{position:.2f}%"


@register.filter
def along(share: float) -> str:
    return at(100 * share)


@register.filter
def end(span: charts.Span) -> str:
    return at(span.start + span.size)


@register.filter
def outcome_spans(record: Record) -> list[charts.Span]:
    totals = {name: figure.total for name, figure in record.outcomes.items()}
    return charts.stacked(totals, sum(totals.values()))


@register.filter
def with_bars(lines: list[Line]) -> list[tuple[Line, float]]:
    most = max((line.figure.total for line in lines), default=0) or 1
    return [(line, line.figure.total / most) for line in lines]


@register.filter
def activity_chart(periods: Iterable[Period]) -> charts.Columns:
    return charts.totals_chart(
        [
            (
                f"{p.start.day} {p.start:%b}",
                {"reviewed": p.reviewed, "denied": p.denied, "alone": p.alone},
            )
            for p in periods
        ]
    )


@register.filter
def rejection_chart(bands: Iterable[Band]) -> charts.Columns:
    return charts.rates_chart([(_short(band.name), band.rate) for band in bands])


def _short(band: str) -> str:
    """Five of these must fit across a phone."""
    ranged = band.replace("% to ", NOTHING).replace(" to 0", NOTHING)
    return ranged.replace("under ", "<").replace(" and up", "+")
