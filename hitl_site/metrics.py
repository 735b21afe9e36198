"""Prometheus gauges. All are read from the database, so every web process gives the same."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily as Gauge

from approvals.accounts.users import user_for_token
from approvals.core.errors import Forbidden
from approvals.core.headers import bearer_token
from approvals.core.heartbeats import last_sweep, living_workers
from approvals.models import KillSwitch, Review, ReviewKind, ReviewStatus, Run, RunStatus
from approvals.views.errors import plain_error

RECENT = timedelta(hours=1)
MOST_DECISIONS = 2_000
QUANTILES = (0.5, 0.95)
_DECIDED = (ReviewStatus.APPROVED, ReviewStatus.REJECTED, ReviewStatus.ANSWERED)


def metrics(request: HttpRequest) -> HttpResponse:
    try:
        user = user_for_token(bearer_token(request.headers))
    except Forbidden as error:
        return plain_error(403, str(error))
    if user is None:
        refusal = plain_error(401, "Send a reviewer's token as Authorization: Bearer TOKEN.")
        refusal["WWW-Authenticate"] = "Bearer"
        return refusal
    if not user.can_read:
        return plain_error(403, "Metrics need the token of an auditor, a reviewer or an admin.")
    return HttpResponse(generate_latest(_Collector()), CONTENT_TYPE_PLAIN_0_0_4)


class _Collector:
    def collect(self) -> Iterator[Gauge]:
        yield from _queue()
        yield _decision_time()
        yield from _work()


def _queue() -> Iterator[Gauge]:
    by_kind = Review.objects.filter(status=ReviewStatus.OPEN).order_by().values_list("kind")
    rows = by_kind.annotate(total=Count("*"), oldest=Min("created_at"))
    totals = dict.fromkeys(ReviewKind.values, 0) | {kind: total for kind, total, _ in rows}
    spot_checks = totals.pop(ReviewKind.SPOT_CHECK)
    oldest = min((at for kind, _, at in rows if kind != ReviewKind.SPOT_CHECK), default=None)

    depth = Gauge("hitl_queue_depth", "Open reviews, without spot checks.", labels=["kind"])
    for kind, total in totals.items():
        depth.add_metric([kind], total)
    yield depth
    yield Gauge("hitl_oldest_wait_seconds", "Age of the queue's oldest review.", _age(oldest, 0))
    unknown = totals[ReviewKind.UNKNOWN_OUTCOME]
    yield Gauge("hitl_unknown_outcomes", "Actions that may or may not have happened.", unknown)
    yield Gauge("hitl_open_spot_checks", "Spot checks that wait for a reviewer.", spot_checks)


def _decision_time() -> Gauge:
    recent = Review.objects.filter(closed_at__gt=timezone.now() - RECENT, status__in=_DECIDED)
    latest = recent.exclude(kind=ReviewKind.SPOT_CHECK).order_by("-closed_at")[:MOST_DECISIONS]
    spans = latest.values_list("created_at", "closed_at")
    waits = sorted((closed - opened).total_seconds() for opened, closed in spans if closed)
    about = "From opening to the last decision, for reviews decided in the past hour."
    gauge = Gauge("hitl_decision_seconds", about, labels=["percentile"])
    for quantile in QUANTILES:
        wait = waits[math.ceil(quantile * len(waits)) - 1] if waits else math.nan
        gauge.add_metric([f"{quantile * 100:.0f}"], wait)
    return gauge


def _work() -> Iterator[Gauge]:
    # Every busy run is due, and only those are in that index.
    due = Run.objects.filter(due_at__isnull=False).order_by().values_list("status")
    totals = dict(due.annotate(total=Count("*")))
    runs = Gauge("hitl_busy_runs", "Runs that wait for a worker, or have one.", labels=["status"])
    for status in (RunStatus.QUEUED, RunStatus.RUNNING):
        runs.add_metric([status], totals.get(status, 0))
    yield runs
    yield Gauge("hitl_workers", "Workers with a recent heartbeat.", living_workers().count())
    age = _age(last_sweep(), math.inf)
    yield Gauge("hitl_sweep_age_seconds", "Since a sweep last finished without an error.", age)
    switches = KillSwitch.objects.engaged().count()
    yield Gauge("hitl_kill_switches", "Kill switches that are on.", switches)


def _age(moment: datetime | None, otherwise: float) -> float:
    return max(0, (timezone.now() - moment).total_seconds()) if moment else otherwise
