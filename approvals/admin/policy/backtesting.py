"""The draft's backtest, and the incidents that a policy would let happen again."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET

from approvals.core import drafts
from approvals.insights.backtest import stored, wording
from approvals.insights.backtest.comparison import Report
from approvals.insights.backtest.export import note_on_pruned, replayable
from approvals.models import Analysis, Incident
from approvals.policy.document import Policy
from approvals.policy.validation import InvalidPolicy

NO_WORKER_AFTER = timedelta(seconds=15)
UNWARNED = "It would let an incident's action through. Read the warning, then decide again."


def backtest_context(draft: drafts.Draft, *, again: bool = False) -> dict[str, Any]:
    """Raises InvalidPolicy."""
    if not draft.changes or not replayable().exists():
        return {"no_history": wording.NO_HISTORY}
    backtest = stored.backtest_of(draft, again=again)
    is_overdue = backtest.due_at and backtest.due_at < timezone.now() - NO_WORKER_AFTER
    context: dict[str, Any] = {
        "backtest": backtest,
        "no_worker": is_overdue,
        **incident_context(draft.policy(), backtest),
    }
    if backtest.result and (report := Report.model_validate(backtest.result["report"])).actions:
        context |= {
            "report": report,
            "headline": wording.headline(report),
            "scope": wording.scope(report),
            "has_new_misses": not all(miss.passed_before for miss in report.misses),
            "figures": wording.rows(report),
            "unknowns": [*wording.unknowns(report), *filter(None, [note_on_pruned()])],
        }
    return context


def incident_context(policy: Policy, backtest: Analysis | None = None) -> dict[str, list[Incident]]:
    regressions, still_passing = stored.incidents_reopened(policy, backtest)
    return {"regressions": regressions, "still_passing": still_passing}


def was_warned_of(request: HttpRequest, incidents: Sequence[Incident]) -> bool:
    """Whether the page that sent this form named every one of them."""
    return {str(incident.pk) for incident in incidents} <= set(request.POST.getlist("warned"))


@require_GET
def progress(request: HttpRequest) -> HttpResponse:
    """Polled by the draft page until the backtest ends."""
    draft, context = drafts.current_draft(), {}
    if draft.stamp == request.GET.get("stamp"):
        with suppress(InvalidPolicy):
            context = backtest_context(draft)
    return render(request, "admin/policy/backtest.html", context | {"draft": draft})
