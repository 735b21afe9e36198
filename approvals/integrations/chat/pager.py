"""PagerDuty gets an alert for each review or failed run, and a resolution when that is over.

It gets no digests, since a digest's alert could not be resolved one review at a time.
"""

from approvals.integrations import wording
from approvals.integrations.audience import should_notify
from approvals.integrations.chat.transport import Alert
from approvals.integrations.events import NotificationEvent, load_events
from approvals.models import Delivery, Destination, ReviewKind, RunStatus, Topic


def alerts_for(pager: Destination, delivery: Delivery) -> list[tuple[wording.Message, Alert]]:
    """By how things stand now, so that a late retry cannot undo a later message."""
    topic = Topic(delivery.topic)
    if delivery.event_id is None:
        key = f"test-{delivery.pk}"
        return [(wording.TEST, Alert(key, "info")), (wording.RESOLVED, Alert(key))]
    notice = load_events([delivery.event_id])[delivery.event_id]
    key, alerts = f"{'review' if notice.review else 'run'}-{notice.about.pk}", []
    if topic == Topic.SUSPENSION:  # which the end of the action's run must not resolve
        key = f"suspension-{delivery.event_id}"
    if topic != Topic.RESOLUTION and should_notify(pager, topic, notice):
        message = wording.compose([(topic, notice)], wording.CHAT)
        alerts.append((message, Alert(key, _severity(notice))))
    if topic in (Topic.RESOLUTION, Topic.EXPIRY) and _is_over(notice):
        alerts.append((wording.RESOLVED, Alert(key)))
    return alerts


def _severity(notice: NotificationEvent) -> str:
    """Not by topic, or a reminder would lower it."""
    if notice.review and notice.review.kind == ReviewKind.UNKNOWN_OUTCOME:
        return "critical"
    return "warning" if notice.review and not notice.review.escalated_at else "error"


def _is_over(notice: NotificationEvent) -> bool:
    return not notice.review.is_open if notice.review else notice.run.status != RunStatus.FAILED
