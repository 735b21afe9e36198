"""Turn the outbox into deliveries. Any number of workers may do so at once."""

import logging
from collections.abc import Iterable

from django.conf import settings
from django.db import Error, transaction

from approvals.models import Delivery, Destination, Medium, OutboxEntry, User
from approvals.notifications.audience import should_hear
from approvals.notifications.destinations import mailbox_of
from approvals.notifications.news import News, load_news
from approvals.notifications.payloads import payload_for
from approvals.notifications.topics import FOR_WEBHOOKS

AT_ONCE = 200

logger = logging.getLogger(__name__)


def fan_out() -> bool:
    """Returns whether more is waiting."""
    event_ids = list(OutboxEntry.objects.order_by("pk").values_list("pk", flat=True)[:AT_ONCE])
    if not event_ids:
        return False
    # Worked out before the transaction, which on SQLite makes every decision wait.
    destinations = _destinations()
    everything = load_news(event_ids).values() if destinations else ()
    deliveries = [delivery for news in everything for delivery in _address(news, destinations)]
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


def _address(news: News, destinations: Iterable[Destination]) -> list[Delivery]:
    try:
        return [
            Delivery(
                destination=destination,
                event=news.event,
                topic=topic,
                payload=payload_for(topic, news) if topic in FOR_WEBHOOKS else None,
            )
            for topic in news.topics
            for destination in destinations
            if should_hear(destination, topic, news)
        ]
    except Error:
        raise  # the database will be back
    except Exception:
        # Left in the outbox, it would block every event behind it.
        logger.exception("Nobody will hear of audit event %s", news.event.pk)
        return []
