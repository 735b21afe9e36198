"""A run's and a thread's status, in the protocol's words."""

from uuid import UUID

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce

from approvals.models import Action, Review, Run, RunStatus
from approvals.sql.compiled import compiled_once

# One that waits only for a second opinion, or for another server, is still at work.
IS_PAUSED = Q(status=RunStatus.WAITING) & (
    Exists(Review.objects.open().filter(run=OuterRef("pk")))
    | Exists(Action.objects.filter(run=OuterRef("pk"), held=True))
)
RUN_STATUS = Case(
    When(IS_PAUSED | Q(status=RunStatus.CANCELLED), then=Value("interrupted")),
    When(status=RunStatus.QUEUED, then=Value("pending")),
    When(status=RunStatus.COMPLETED, then=Value("success")),
    When(status=RunStatus.FAILED, then=Value("error")),
    default=Value("running"),
)
_BY_LATEST_RUN = Case(
    When(IS_PAUSED, then=Value("interrupted")),
    When(status__in=[RunStatus.COMPLETED, RunStatus.CANCELLED], then=Value("idle")),
    When(status=RunStatus.FAILED, then=Value("error")),
    default=Value("busy"),
)
THREAD_STATUS = Coalesce(
    Subquery(Run.objects.filter(thread=OuterRef("pk")).values_list(_BY_LATEST_RUN)[:1]),
    Value("idle"),
)


def status_of(run: Run) -> str:
    return _status(run.pk)[0][0]


@compiled_once
def _status(run_id: UUID) -> QuerySet[Run, tuple[str]]:
    return Run.objects.filter(pk=run_id).order_by().values_list(RUN_STATUS)
