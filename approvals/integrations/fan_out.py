"""Turn the outbox into deliveries. Any number of workers may do so at once."""

import logging
from collections.abc import Iterable

from django.conf import settings
from django.db import Error, transaction

from approvals.integrations.audience import should_notify
from approvals.integrations.destinations import mailbox_of
from approvals.integrations.events import NotificationEvent, load_events
from approvals.integrations.topics import FOR_WEBHOOKS
from approvals.integrations.webhook.payloads import payload_for
from approvals.models import Delivery, Destination, Medium, OutboxEntry, User

AT_ONCE = 200

logger = logging.getLogger(__name__)


def fan_out() -> bool:
    """Returns whether more is waiting."""
    event_ids = list(OutboxEntry.objects.order_by("pk").values_list("pk", flat=True)[:AT_ONCE])
    if not event_ids:
        return False
    # Worked out before the transaction, which on SQLite makes every decision wait.
    destinations = _destinations()
    everything = load_events(event_ids).values() if destinations else ()
    deliveries = [delivery for notice in everything for delivery in _address(notice, destinations)]
    with transaction.atomic():
        taken, _ = OutboxEntry.objects.filter(pk__in=event_ids).delete()
        if taken == len(event_ids):
            Delivery.objects.bulk_create(deliveries)
        else:
            transaction.set_rollback(True)  # another worker was first
    return len(event_ids) == AT_ONCE


def _destinations() -> list[Destination]:
    active = Destination.objects.filter(is_active=True).select_related("user", "group")
    if not settings.HITL_MAIL:
        return list(active.exclude(medium=Medium.MAIL))
    for user in User.objects.deciders().filter(mailbox=None).exclude(email=""):
        mailbox_of(user)
    return list(active)


def _address(notice: NotificationEvent, destinations: Iterable[Destination]) -> list[Delivery]:
    try:
        return [
            Delivery(
                destination=destination,
                event=notice.event,
                topic=topic,
                payload=payload_for(topic, notice) if topic in FOR_WEBHOOKS else None,
            )
            for topic in notice.topics
            for destination in destinations
            if should_notify(destination, topic, notice)
        ]
    except Error:
        raise  # the database will be back
    except Exception:
        # Left in the outbox, it would block every event behind it.
        logger.exception("Nobody will hear of audit event %s", notice.event.pk)
        return []
