"""Long work lives in a row, which a worker claims and another can take over."""

import time
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import Analysis

# How long a worker may stay silent before another takes over. A fit cannot report as it goes.
SILENCE = {"backtest": timedelta(seconds=30), "training": timedelta(minutes=5)}
MOST_ATTEMPTS = 3
REPORT_EVERY_SECONDS = 0.5


class Superseded(Exception):
    """The work was asked for anew, or another worker has taken it over."""


def request(kind: str, subject: dict[str, Any]) -> Analysis:
    now = timezone.now()
    fresh = {"subject": subject, "ticket": uuid4(), "due_at": now, "requested_at": now}
    blank = {"attempts": 0, "done": 0, "total": 0, "result": None, "error": ""}
    return Analysis.objects.update_or_create(kind=kind, defaults=fresh | blank)[0]


def due() -> QuerySet[Analysis]:
    return Analysis.objects.filter(due_at__lte=timezone.now())


@dataclass
class Claim:
    analysis: Analysis
    reported_at: float = field(default_factory=time.monotonic)

    def report(self, done: int, total: int) -> None:
        """Also shows that the worker is alive. Raises Superseded."""
        if not done or time.monotonic() - self.reported_at >= REPORT_EVERY_SECONDS:
            self.reported_at = time.monotonic()
            self._write(done=done, total=total, due_at=_silent_until(self.analysis))

    def end(self, result: Any = None, error: str = "") -> None:
        self._write(result=result, error=error, due_at=None)

    def _write(self, **fields: Any) -> None:
        held = Analysis.objects.filter(pk=self.analysis.pk, ticket=self.analysis.ticket)
        if not held.update(**fields):
            raise Superseded


def claim(kind: str) -> Claim | None:
    analysis = due().filter(kind=kind).first()
    if analysis is None:
        return None
    unclaimed = due().filter(kind=kind, ticket=analysis.ticket)
    if analysis.attempts >= MOST_ATTEMPTS:
        unclaimed.update(due_at=None, error=f"Its worker stopped {MOST_ATTEMPTS} times.")
        return None
    analysis.ticket = uuid4()
    won = unclaimed.update(
        ticket=analysis.ticket, attempts=analysis.attempts + 1, due_at=_silent_until(analysis)
    )
    return Claim(analysis) if won else None


def _silent_until(analysis: Analysis) -> Any:
    return timezone.now() + SILENCE[analysis.kind]
