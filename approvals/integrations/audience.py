"""Who hears of what. Asked when a delivery is queued, and again just before it is sent."""

from approvals.core.reviews.permissions import why_not
from approvals.integrations.events import NotificationEvent
from approvals.models import Destination, Review, RunStatus, Topic, User

FOR_PEOPLE = {
    Topic.NEW_REVIEW: "A review opens",
    Topic.REMINDER: "A review is due a reminder",
    Topic.ESCALATION: "A review is escalated",
    Topic.EXPIRY: "A review expires with no decision",
    Topic.UNKNOWN_OUTCOME: "An action's outcome is unknown",
    Topic.FAILED_RUN: "A run fails",
}
FOR_WEBHOOKS = {
    Topic.REVIEW_OPENED: "review.opened",
    Topic.REVIEW_DECIDED: "review.decided: approved, rejected, answered, expired or cancelled",
    Topic.RUN_ENDED: "run.ended: completed, failed or cancelled",
}


def should_hear(destination: Destination, topic: Topic, notice: NotificationEvent) -> bool:
    if topic not in topics_of(destination):
        return False
    if topic in FOR_WEBHOOKS:
        return True
    user, review = destination.user, notice.review
    if user and not (user.can_review and user.email):
        return False
    if review is None:
        return notice.run.status == RunStatus.FAILED
    if not _needs_attention(review, topic):
        return False
    if user:
        return _concerns(user, review, topic)
    return destination.group is None or destination.group in [*review.groups, review.escalated_to]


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


def topics_of(destination: Destination) -> list[str]:
    if destination.topics is None and destination.user:
        return _usual_mail(destination.user)
    return list(destination.topics)


def _usual_mail(user: User) -> list[str]:
    return [topic.value for topic in FOR_PEOPLE if user.is_staff or topic != Topic.FAILED_RUN]
