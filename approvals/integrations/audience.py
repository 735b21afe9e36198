"""Who hears of what. Asked when a delivery is queued, and again just before it is sent."""

from django.utils import timezone

from approvals.core.reviews.permissions import why_not
from approvals.integrations.events import NotificationEvent
from approvals.integrations.topics import FOR_WEBHOOKS, topics_of
from approvals.models import Destination, Review, RunStatus, Topic, User
from approvals.models.deliveries import KEEP_LOG_FOR


def should_hear(destination: Destination, topic: Topic, notice: NotificationEvent) -> bool:
    if topic == Topic.RESOLUTION:
        return destination.is_pager and _needs_resolution(destination, notice)
    if topic not in topics_of(destination):
        return False
    if topic in FOR_WEBHOOKS:
        return True
    user, review = destination.user, notice.review
    if user and not (user.can_review and user.email):
        return False
    if topic == Topic.SUSPENSION:
        return True
    if review is None:
        return notice.run.status == RunStatus.FAILED
    if not _needs_attention(review, topic):
        return False
    if user:
        return _concerns(user, review, topic)
    return destination.group is None or destination.group in [*review.groups, review.escalated_to]


def _needs_resolution(pager: Destination, notice: NotificationEvent) -> bool:
    if Topic.EXPIRY in notice.topics and should_hear(pager, Topic.EXPIRY, notice):
        return False  # that delivery resolves it
    if notice.about.created_at < timezone.now() - KEEP_LOG_FOR:
        return True  # the log may have forgotten its alert, and a needless resolution does nothing
    return pager.deliveries.filter(event__run=notice.run, event__review=notice.review).exists()


def _needs_attention(review: Review, topic: Topic) -> bool:
    if topic == Topic.NEW_REVIEW and review.requester_answers:
        return False  # it is put to the application's own user; reviewers hear if it lingers
    return review.is_open or topic == Topic.EXPIRY


def _concerns(user: User, review: Review, topic: Topic) -> bool:
    if why_not(user, review):
        return False
    if topic == Topic.EXPIRY:
        return True
    if user in review.approvers:
        return False
    if topic == Topic.REMINDER and review.claimed_by not in (None, *review.approvers):
        return user == review.claimed_by
    if topic == Topic.ESCALATION and review.escalated_to:
        return review.escalated_to in user.memberships
    return True
