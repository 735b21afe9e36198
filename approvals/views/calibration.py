"""The calibration page, and the list of spot checks."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from approvals.core import drafts
from approvals.core.errors import Invalid
from approvals.core.policies import active_policy
from approvals.insights.calibration.counts import Selection
from approvals.insights.calibration.following import (
    exemption_key,
    follow_advice,
    key_for,
    what_holds,
)
from approvals.insights.calibration.records import Record
from approvals.insights.calibration.report import Report
from approvals.models import Run, User
from approvals.policy.validation import InvalidPolicy
from approvals.templatetags.display import time_left
from approvals.views.access import PageRequest, admins_only, readers_only
from approvals.views.forms.filters import Filters, SpotCheckFilters
from approvals.views.live import render_live
from approvals.views.paging import page_of

USUAL_DAYS = 30
MOST_DAYS = 3_650
# How far a tool's advice has been followed. Empty if it calls for no change, "outdated" if it no
# longer calls for the exemption that is in force, and "held" if no exemption would let a call run.
Step = Literal["", "offered", "drafted", "published", "outdated", "held"]


class CalibrationFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        del self.fields["q"]
        periods = [
            ("1", "Today"),
            ("7", "Last 7 days"),
            ("90", "Last 90 days"),
            ("all", "All time"),
        ]
        self.offer("days", f"Last {USUAL_DAYS} days", periods)
        self.offer_agents()
        self.offer_tools()

    def selection(self) -> Selection:
        days = self.data["days"] or str(USUAL_DAYS)
        if days == "all":
            return Selection(None, hidden=self.visible.hidden, **self.exact("agent", "tool"))
        if not (days.isdecimal() and len(days) < 5 and 1 <= int(days) <= MOST_DAYS):
            raise Invalid({"days": f"Use a number from 1 to {MOST_DAYS:,}, or all."})
        since = timezone.now().date() - timedelta(days=int(days) - 1)
        return Selection(since, hidden=self.visible.hidden, **self.exact("agent", "tool"))


@dataclass(frozen=True)
class ToolRow:
    record: Record
    step: Step
    held_by: str = ""


@require_GET
@readers_only
def calibration(request: PageRequest) -> HttpResponse:
    filters = CalibrationFilters(request.GET, request.user)
    selection, draft = filters.selection(), drafts.current_draft()
    report = Report(selection)
    rows = [_row(tool, draft) for tool in report.reviewed_tools]
    context = {
        "filters": filters,
        "report": report,
        "rows": rows,
        "exempted": [row.record for row in rows if row.step == "published"],
        "spot_check_rate": float(draft.active.policy.spot_check_rate),
        "checks_waiting": filters.visible.reviews()
        .open_spot_checks()
        .filter(**selection.only)
        .count(),
        "is_simulated": _includes_simulated_runs(selection),
    }
    return render(request, "calibration/page.html" + ("#live" if request.htmx else ""), context)


def _includes_simulated_runs(selection: Selection) -> bool:
    runs = Run.objects.filter(simulated=True)
    return (runs.filter(created_at__gte=selection.start) if selection.start else runs).exists()


def _row(record: Record, draft: drafts.Draft) -> ToolRow:
    step = _step(record, draft)
    if not step or record.advice.kind == "remove":
        return ToolRow(record, step)
    is_exempt, policy = step in ("published", "outdated"), draft.active.policy
    if not is_exempt:
        with suppress(InvalidPolicy):
            policy = draft.policy()
    if why := what_holds(record.selection, policy, is_exempt=is_exempt):
        return ToolRow(record, "" if step == "outdated" else "held", why)
    return ToolRow(record, step)


def _step(record: Record, draft: drafts.Draft) -> Step:
    if (key := key_for(record)) is None:
        is_exempt = exemption_key(record) in draft.in_force
        is_doubted = record.open_incidents or record.advice.kind in ("keep", "investigate")
        return "outdated" if is_exempt and is_doubted else ""
    if key in draft.changes:
        return "drafted"
    return "published" if key in draft.in_force else "offered"


@require_POST
@admins_only
def follow(request: PageRequest) -> HttpResponse:
    change = follow_advice(request.user, CalibrationFilters(request.POST, request.user).selection())
    return to_the_draft(request, change.words)


def to_the_draft(request: PageRequest, words: str) -> HttpResponse:
    messages.success(request, f"Added to the draft: {words} Nothing changes until you publish it.")
    return redirect("admin:policy_draft")


@require_GET
@readers_only
def spot_checks(request: PageRequest) -> HttpResponse:
    filters = SpotCheckFilters(request.GET, request.user)
    page = page_of(request, filters.reviews().for_listing())
    shown = [page.total, [(r.pk, r.claimed_by, time_left(r)) for r in page.rows]]
    context = {"filters": filters, "page": page, "rate": float(active_policy().spot_check_rate)}
    return render_live(request, "calibration/spot_checks.html", context, shown=shown)
