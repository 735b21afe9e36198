"""The calibration page, and the list of spot checks."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from approvals.core import drafts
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
from approvals.models import Review, Run
from approvals.policy.validation import InvalidPolicy
from approvals.templatetags.display import time_left
from approvals.views.access import PageRequest, admins_only, reviewers_only
from approvals.views.forms.calibration import CalibrationFilters
from approvals.views.forms.filters import SpotCheckFilters
from approvals.views.live import render_live
from approvals.views.paging import page_of

# How far a tool's advice has been followed. Empty if it calls for no change, "outdated" if it no
# longer calls for the exemption that is in force, and "held" if no exemption would let a call run.
Step = Literal["", "offered", "drafted", "published", "outdated", "held"]


@dataclass(frozen=True)
class ToolRow:
    record: Record
    step: Step
    held_by: str = ""


@require_GET
@reviewers_only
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
        "checks_waiting": Review.objects.open_spot_checks().filter(**selection.only).count(),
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
@reviewers_only
def spot_checks(request: PageRequest) -> HttpResponse:
    filters = SpotCheckFilters(request.GET, request.user)
    page = page_of(request, filters.reviews().for_listing())
    shown = [page.total, [(r.pk, r.claimed_by, time_left(r)) for r in page.rows]]
    context = {"filters": filters, "page": page, "rate": float(active_policy().spot_check_rate)}
    return render_live(request, "calibration/spot_checks.html", context, shown=shown)
