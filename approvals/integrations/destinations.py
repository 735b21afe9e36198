"""What admins and people change. Audit events name a destination, and never hold its secrets."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.errors import Conflict
from approvals.integrations.chat import transport as channel
from approvals.integrations.slack.setup import channel_id_in
from approvals.integrations.transport import BadAddress
from approvals.integrations.webhook import transport as webhook
from approvals.integrations.webhook.payloads import envelope
from approvals.models import (
    ON_REQUEST,
    Delivery,
    DeliveryStatus,
    Destination,
    Medium,
    SlackApp,
    Topic,
    User,
)
from approvals.models.deliveries import SLACK_APP

OLD_SECRET_SIGNS_FOR = timedelta(hours=24)
NOT_PAUSED = {"paused_until": None, "pauses": 0}


def service_of(medium: str, url: str) -> str:
    """What may be shown of a URL. Raises BadAddress if nothing can be sent to it."""
    if medium == Medium.WEBHOOK:
        return webhook.service_of(url)
    if channel_id_in(url) and not SlackApp.objects.exists():
        raise BadAddress("That is a Slack channel. Set up the app first, under Slack.")
    return SLACK_APP if channel_id_in(url) else channel.service_of(url)


@transaction.atomic
def add(medium: Medium, actor: audit.Actor, **fields: Any) -> Destination:
    """Takes name, url, topics and group."""
    destination = Destination.objects.create(
        medium=medium,
        service=service_of(medium, fields["url"]),
        signing_secret=webhook.new_signing_secret() if medium == Medium.WEBHOOK else "",
        **fields,
    )
    _record("added", destination, actor)
    return destination


@transaction.atomic
def change(destination: Destination, actor: audit.Actor, changes: Mapping[str, Any]) -> None:
    """Takes what `add` does, and is_active."""
    fields = dict(changes)
    if "url" in fields:
        fields["service"] = service_of(destination.medium, fields["url"])
        fields |= NOT_PAUSED
    if fields.get("is_active"):
        fields |= NOT_PAUSED | {"why_off": ""}
    if Destination.objects.filter(pk=destination.pk).update(**fields):
        destination.refresh_from_db()
        _record("changed", destination, actor, changed=sorted(changes))


@transaction.atomic
def switch_off(destination: Destination, reason: str) -> None:
    destination.is_active, destination.why_off = False, reason
    destination.save(update_fields=["is_active", "why_off"])
    _record("switched_off", destination, audit.SYSTEM, reason=reason)


@transaction.atomic
def replace_secret(destination: Destination, actor: audit.Actor) -> None:
    """Earlier secrets keep their time too, since the receiver may never have got the last one."""
    destination.refresh_from_db(from_queryset=Destination.objects.select_for_update(no_key=True))
    until = timezone.now() + OLD_SECRET_SIGNS_FOR
    ends = destination.old_secrets_in_use | {destination.signing_secret: until}
    destination.old_signing_secrets = [[old, end.isoformat()] for old, end in ends.items()]
    destination.signing_secret = webhook.new_signing_secret()
    destination.save(update_fields=["signing_secret", "old_signing_secrets"])
    _record("secret_replaced", destination, actor)


@transaction.atomic
def end_old_secrets(destination: Destination, actor: audit.Actor) -> None:
    row = Destination.objects.filter(pk=destination.pk, old_signing_secrets__isnull=False)
    if row.update(old_signing_secrets=None):
        _record("old_secret_ended", destination, actor)


@transaction.atomic
def remove(destination: Destination, actor: audit.Actor) -> None:
    _record("removed", destination, actor)
    destination.delete()


def mailbox_of(user: User) -> Destination:
    defaults = {"medium": Medium.MAIL, "name": user.username}
    return Destination.objects.get_or_create(user=user, defaults=defaults)[0]


@transaction.atomic
def choose_mail(user: User, topics: Iterable[str]) -> None:
    mailbox = mailbox_of(user)
    mailbox.topics = list(topics)
    mailbox.save(update_fields=["topics"])
    audit.record("user.mail_chosen", actor=user, user=user.username, topics=mailbox.topics)


@transaction.atomic
def send_test(destination: Destination, actor: audit.Actor) -> Delivery:
    """Through the outbox, since it is the workers that must be able to reach the destination."""
    if waiting := destination.deliveries.filter(topic=Topic.TEST, due_at__isnull=False).first():
        return waiting
    is_webhook = destination.medium == Medium.WEBHOOK
    payload = envelope(Topic.TEST, timezone.now(), {}) if is_webhook else None
    audit.record(f"{destination.medium}.tested", actor=actor, name=destination.name)
    return Delivery.objects.create(destination=destination, topic=Topic.TEST, payload=payload)


@transaction.atomic
def redeliver(deliveries: QuerySet[Delivery], actor: audit.Actor) -> int:
    """Each starts its round of attempts again, now, even if its destination is paused."""
    if off := deliveries.filter(destination__is_active=False).exclude(topic__in=ON_REQUEST).first():
        raise Conflict(
            f"“{off.destination}” is switched off, so nothing was sent. Switch it on first."
        )
    names = sorted(set(deliveries.values_list("destination__name", flat=True)))
    Destination.objects.filter(pk__in=deliveries.values("destination")).update(paused_until=None)
    count = deliveries.update(status=DeliveryStatus.PENDING, due_at=timezone.now(), attempts=0)
    if count:
        audit.record("delivery.repeated", actor=actor, destinations=names, count=count)
    return count


def _record(what: str, destination: Destination, actor: audit.Actor, **more: Any) -> None:
    audit.record(
        f"{destination.medium}.{what}",
        actor=actor,
        name=destination.name,
        service=destination.service,
        group=destination.group.name if destination.group else "",
        topics=destination.topics,
        active=destination.is_active,
        **more,
    )
