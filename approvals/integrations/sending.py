"""Send what is due to one destination, and write down how it went."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from django.db import Error
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from approvals.integrations import pacing, wording
from approvals.integrations.audience import should_notify
from approvals.integrations.chat import pager
from approvals.integrations.chat import transport as channel
from approvals.integrations.events import load_events
from approvals.integrations.links import link
from approvals.integrations.mail import password_reset
from approvals.integrations.mail import transport as mail
from approvals.integrations.slack import posting
from approvals.integrations.transport import BadAddress, Refused, Undelivered
from approvals.integrations.webhook import transport as webhook
from approvals.models import ON_REQUEST, Delivery, DeliveryStatus, Destination, Medium, Topic

RETRY_AFTER = [
    *(timedelta(seconds=seconds) for seconds in (5, 30)),
    *(timedelta(minutes=minutes) for minutes in (2, 10, 30)),
    *(timedelta(hours=hours) for hours in (1, 3, 6, 12)),
]
QUIET_AFTER_A_MESSAGE = timedelta(minutes=1)
LARGEST_DIGEST = 5_000
# Far longer than an attempt takes, so a claim lapses only when its worker has died.
CLAIM_FOR = timedelta(minutes=2)

logger = logging.getLogger(__name__)


def send_next(destination_id: int) -> bool:
    """Make one attempt. Returns False if nothing is due, or another dispatcher is here."""
    row, now = Destination.objects.filter(pk=destination_id), timezone.now()
    claim = now + CLAIM_FOR
    if not row.filter(claimed_until__lte=now).update(claimed_until=claim):
        return False
    try:
        destination = row.select_related("user", "group").first()
        return destination is not None and _send_next(destination)
    finally:
        row.filter(claimed_until=claim).update(claimed_until=now)


def _send_next(destination: Destination) -> bool:
    due = Delivery.objects.due().filter(destination=destination).order_by("due_at")
    first = due.filter(topic__in=ON_REQUEST).first() or due.first()
    if first is None:
        return False
    if destination.medium == Medium.WEBHOOK:
        secrets = [destination.signing_secret, *destination.old_secrets_in_use]
        post = partial(webhook.send, destination.url, secrets, str(first.pk), first.payload)
        _attempt(destination, [first], post)
    elif destination.is_pager:
        _send_alerts(destination, first)
    elif first.topic == Topic.TEST:
        _attempt(destination, [first], partial(_tell, destination, wording.TEST))
    elif first.topic == Topic.PASSWORD_RESET:
        _send_reset_link(destination, first)
    elif destination.is_in_slack_app:
        _send_to_slack(destination, first, due)
    else:
        _send_digest(destination, list(due.exclude(topic__in=ON_REQUEST)[:LARGEST_DIGEST]))
    return True


def _send_reset_link(destination: Destination, delivery: Delivery) -> None:
    user = destination.user
    if user and password_reset.is_still_wanted(user, delivery.created_at):
        _attempt(destination, [delivery], partial(password_reset.send_link, user))
    else:
        _skip([delivery])


def _send_alerts(destination: Destination, delivery: Delivery) -> None:
    def send() -> None:
        for message, alert in alerts:
            channel.send(destination.url, message.subject, message.body, alert)

    if alerts := pager.alerts_for(destination, delivery):
        _attempt(destination, [delivery], send)
    else:
        _skip([delivery])


def _send_to_slack(destination: Destination, first: Delivery, due: QuerySet[Delivery]) -> None:
    topic = Topic(first.topic)
    (notice,) = load_events([first.event_id or 0]).values()
    if not should_notify(destination, topic, notice):
        _skip([first])
    elif notice.review is None or topic == Topic.SUSPENSION:
        message = wording.compose([(topic, notice)], wording.CHAT)
        _attempt(destination, [first], partial(_tell, destination, message))
    else:
        # It is drawn as it is now, which settles every update that waits.
        updates = due.filter(topic=Topic.UPDATE, event__review=notice.review).exclude(pk=first.pk)
        show = partial(posting.show_review, destination, topic, notice.review)
        _attempt(destination, [first, *updates], show)


def _send_digest(destination: Destination, deliveries: Sequence[Delivery]) -> None:
    by_event = {delivery.event_id: delivery for delivery in deliveries if delivery.event_id}
    wanted = {}
    for event_id, notice in load_events(by_event).items():
        delivery = by_event[event_id]
        if should_notify(destination, Topic(delivery.topic), notice):
            wanted[delivery] = (Topic(delivery.topic), notice)
    _skip([delivery for delivery in deliveries if delivery not in wanted])

    def tell() -> None:
        style = wording.MAIL if destination.user else wording.CHAT
        _tell(destination, wording.compose(list(wanted.values()), style))
        quiet_until = timezone.now() + QUIET_AFTER_A_MESSAGE
        Destination.objects.filter(pk=destination.pk).update(quiet_until=quiet_until)

    if wanted:
        _attempt(destination, list(wanted), tell)


def _tell(destination: Destination, message: wording.Message) -> None:
    if destination.user:
        context = {"body": message.body, "account": link(reverse("account"))}
        body = render_to_string("mail/message.txt", context)
        mail.send(destination.user.email, message.subject, body)
    elif destination.is_in_slack_app:
        posting.tell(destination, message)
    else:
        channel.send(destination.url, message.subject, message.body)


def _attempt(
    destination: Destination, deliveries: Sequence[Delivery], send: Callable[[], None]
) -> None:
    failure = None
    try:
        send()
    except Undelivered as error:
        failure = error
    except BadAddress as error:
        failure = Undelivered(str(error))
    except Error:
        raise  # the database's trouble, not the destination's
    except Exception as error:
        failure = Undelivered(
            f"Sending raised {type(error).__name__}."
        )  # its text may hold the URL
    if failure:
        logger.warning("Could not deliver to %s. %s", destination, failure)
        pacing.note_failure(destination, failure)
    else:
        pacing.note_success(destination)
    _record(deliveries, failure)


def _record(deliveries: Sequence[Delivery], failure: Undelivered | None) -> None:
    problem = str(failure or "")
    # Someone is watching a test, and wants its result rather than a retry.
    is_final = isinstance(failure, Refused) or deliveries[0].topic == Topic.TEST
    now, by_attempts = timezone.now(), defaultdict(list)
    for delivery in deliveries:
        by_attempts[delivery.attempts + 1].append(delivery.pk)
    for attempts, ids in by_attempts.items():
        due_at: datetime | None = None
        status = DeliveryStatus.FAILED if failure else DeliveryStatus.SENT
        if failure and attempts <= len(RETRY_AFTER) and not is_final:
            status, due_at = DeliveryStatus.PENDING, now + RETRY_AFTER[attempts - 1]
        Delivery.objects.filter(pk__in=ids, status=DeliveryStatus.PENDING).update(
            status=status, due_at=due_at, attempts=attempts, attempted_at=now, problem=problem
        )


def _skip(deliveries: Sequence[Delivery]) -> None:
    rows = Delivery.objects.filter(pk__in=[delivery.pk for delivery in deliveries])
    rows.update(status=DeliveryStatus.SKIPPED, due_at=None)
