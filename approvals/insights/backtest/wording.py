"""A report in words, for the draft page and the terminal alike."""

from collections.abc import Callable, Iterator

from approvals.insights.backtest.comparison import Figures, Report
from approvals.values.money import Money
from approvals.values.text import counted

NO_HISTORY = "There are no actions to replay yet, so a backtest can say nothing."


def headline(report: Report, *, compared: bool = True) -> str:
    if not (report.rejected or report.incidents):
        return "No action here was rejected or caused an incident, so misses cannot be counted."
    before, after = report.before, report.after
    parts = [
        (report.rejected, before.rejected_passing, after.rejected_passing, "that were rejected"),
        (report.incidents, before.incidents_passing, after.incidents_passing, "with an incident"),
    ]
    said = " and ".join(f"{new:,} of {of:,} actions {what}" for of, _, new, what in parts if of)
    was = " and ".join(f"{old:,}" for of, old, _, _ in parts if of)
    known = f"{said} would pass unreviewed{f' (in force: {was})' if compared else ''}."
    if unread := report.wrong_unread:
        return f"{known} Up to {unread:,} more might: this model and procedure have not read them."
    return known


def rows(report: Report) -> list[tuple[str, str, str]]:
    """Each figure's name, then its value before and after."""
    shown: dict[str, Callable[[Figures], str]] = {
        "Rejected actions that pass": lambda f: f"{f.rejected_passing:,}",
        "Incidents' actions that pass": lambda f: f"{f.incidents_passing:,}",
        "Edited actions that pass unedited": lambda f: f"{f.edited_passing:,}",
        "Money that passes unreviewed": lambda f: str(
            Money(f.money_unreviewed, f.currency).rounded()
        ),
        "Run alone": lambda f: f"{f.tiers['auto']:,} ({f.tiers['auto'] / report.actions:.0%})",
        "Quick reviews": lambda f: f"{f.tiers['quick']:,}",
        "Full reviews": lambda f: f"{f.tiers['full']:,}",
        "Denied": lambda f: f"{f.tiers['deny']:,}",
        "Reviewer hours": lambda f: f"{f.reviewer_hours:,.1f}",
    }
    if report.days:
        shown["Reviews a day"] = lambda f: f"{f.reviews_a_day:,.1f}"
        shown["Reviewer hours a day"] = lambda f: f"{f.reviewer_hours_a_day:,.2f}"
    return [(name, value(report.before), value(report.after)) for name, value in shown.items()]


def scope(report: Report, *, compared: bool = True) -> str:
    over = f" over {counted(round(report.days), 'day')}" if report.days else ""
    changes = f" The tier changes for {report.changed:,}." if compared else ""
    return f"Replayed {counted(report.actions, 'action')}{over}.{changes}"


def unknowns(report: Report) -> Iterator[str]:
    if unjudged := report.after.unjudged_passing:
        yield (
            f"Nobody judged {unjudged:,} of the actions that would run alone "
            f"({report.unjudged_now_passing:,} of them newly), so any of those may be wrong."
        )
    if stopped := report.unjudged_now_stopped:
        yield (
            f"Nobody judged {stopped:,} of the actions that would newly be stopped, "
            "so what a reviewer would say is not known."
        )
    yield from report.notes
    yield "After a different decision an agent might have acted differently. That is not replayed."
    quick, full = report.seconds_to_decide["quick"], report.seconds_to_decide["full"]
    yield f"Hours count {quick} seconds for a quick review and {full} for a full one, per approver."
