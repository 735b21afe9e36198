"""Empties the outbox from inside a worker, using neither its slots, its sweep nor the broker."""

import logging
import threading
from datetime import timedelta
from functools import partial

from django.db.models import Min
from django.utils import timezone

from approvals.core.repeating import ThreadsByKey
from approvals.integrations.fan_out import fan_out
from approvals.integrations.sending import send_next
from approvals.models import Delivery, Medium
from approvals.models.deliveries import KEEP_LOG_FOR

LOOK_EVERY_SECONDS = 1
# For each medium, because every mailbox hangs when the one mail server does.
THREADS: dict[str, int] = {Medium.MAIL: 4, Medium.CHANNEL: 8, Medium.WEBHOOK: 8}
# After this, a thread makes way for destinations that have waited longer.
TURN = timedelta(seconds=10)
FORGET_AT_ONCE = 500

logger = logging.getLogger(__name__)


class Dispatcher:
    """A destination gets one thread at most, so one that hangs holds up only itself."""

    def __init__(self, stopping: threading.Event) -> None:
        self.stopping = stopping
        self.threads = {medium: ThreadsByKey("delivery") for medium in THREADS}

    def make_round(self) -> float:
        """Starts threads and does not wait for them. Returns the seconds until the next round."""
        more = fan_out()
        waiting = (
            Delivery.objects.due()
            .filter(destination__claimed_until__lte=timezone.now())
            .values_list("destination", "destination__medium")
            .annotate(last_served=Min("destination__claimed_until"))
            .order_by("last_served")
        )
        for destination_id, medium, _ in waiting:
            if len(self.threads[medium].alive()) < THREADS[medium]:
                self.threads[medium].start(destination_id, partial(self._serve, destination_id))
        _forget_old_deliveries()
        return 0 if more else LOOK_EVERY_SECONDS

    def _serve(self, destination_id: int) -> None:
        until = timezone.now() + TURN
        try:
            while send_next(destination_id):
                if self.stopping.is_set() or timezone.now() > until:
                    break
        except Exception:
            logger.exception("The dispatcher could not serve destination %s", destination_id)


def _forget_old_deliveries() -> None:
    old = Delivery.objects.filter(created_at__lt=timezone.now() - KEEP_LOG_FOR)
    if ids := list(old.values_list("pk", flat=True)[:FORGET_AT_ONCE]):
        Delivery.objects.filter(pk__in=ids).delete()
