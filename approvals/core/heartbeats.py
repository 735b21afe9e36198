"""Workers say that they are alive in the database, where every web process can see it."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Max, QuerySet
from django.utils import timezone

from approvals.models import Heartbeat

DEAD_AFTER = timedelta(seconds=15)
FORGET_AFTER = timedelta(days=1)


def beat(worker: UUID, swept_at: datetime | None, *, is_worker: bool = True) -> None:
    now = timezone.now()
    news = {"alive_until": now + DEAD_AFTER, "swept_at": swept_at}
    if not Heartbeat.objects.filter(pk=worker).update(**news):
        Heartbeat.objects.filter(alive_until__lt=now - FORGET_AFTER).delete()
        Heartbeat.objects.create(pk=worker, is_worker=is_worker, **news)


def sign_off(worker: UUID) -> None:
    Heartbeat.objects.filter(pk=worker).update(alive_until=timezone.now())


def living_workers() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(is_worker=True, alive_until__gt=timezone.now())


def is_any_worker_alive() -> bool:
    return living_workers().exists()


def last_sweep() -> datetime | None:
    latest: datetime | None = Heartbeat.objects.aggregate(at=Max("swept_at"))["at"]
    return latest
