"""What can be subscribed to, in the words that the forms use."""

from approvals.models import Destination, Topic, User

FOR_PEOPLE = {
    Topic.NEW_REVIEW: "A review opens",
    Topic.REMINDER: "A review is due a reminder",
    Topic.ESCALATION: "A review is escalated",
    Topic.EXPIRY: "A review expires with no decision",
    Topic.UNKNOWN_OUTCOME: "An action's outcome is unknown",
    Topic.FAILED_RUN: "A run fails",
    Topic.SUSPENSION: "An exemption suspends itself",
}
_FOR_ADMINS = (Topic.FAILED_RUN, Topic.SUSPENSION)
FOR_WEBHOOKS = {
    Topic.REVIEW_OPENED: "review.opened",
    Topic.REVIEW_DECIDED: "review.decided: approved, rejected, answered, expired or cancelled",
    Topic.RUN_ENDED: "run.ended: completed, failed or cancelled",
}


def topics_of(destination: Destination) -> list[str]:
    if destination.topics is None and destination.user:
        return _usual_mail(destination.user)
    return list(destination.topics)


def _usual_mail(user: User) -> list[str]:
    return [topic.value for topic in FOR_PEOPLE if user.is_staff or topic not in _FOR_ADMINS]
