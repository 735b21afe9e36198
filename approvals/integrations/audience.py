"""Who hears of what. Asked when a delivery is queued, and again just before it is sent."""

from django.utils import timezone

from approvals.core.reviews.permissions import deciders_for, why_not
from approvals.core.visibility import visibility_of
from approvals.integrations.events import NotificationEvent
from approvals.integrations.topics import FOR_WEBHOOKS, topics_of
from approvals.models import Destination, Review, RunStatus, SlackMessage, Topic, User
from approvals.models.deliveries import KEEP_LOG_FOR
from approvals.policy.document import Policy


def should_notify(destination: Destination, topic: Topic, notice: NotificationEvent) -> bool:
    if topic == Topic.RESOLUTION:
        return destination.is_pager and _needs_resolution(destination, notice)
    if topic == Topic.UPDATE:
        return destination.is_in_slack_app and _has_message(destination, notice)
    if topic not in topics_of(destination):
        return False
    if not is_for_team(destination, notice.run.agent, notice.policy):
        return False
    has_team = bool(notice.policy.agent(notice.run.agent).groups)
    if topic in FOR_WEBHOOKS:
        return has_team or destination.group is None
    return _should_notify_people(destination, topic, notice, has_team=has_team)


def _should_notify_people(
    destination: Destination, topic: Topic, notice: NotificationEvent, *, has_team: bool
) -> bool:
    user, review = destination.user, notice.review
    if user and not (user.can_review and user.email and not user.is_away):
        return False
    if topic == Topic.SUSPENSION:
        return True
    if review is None:
        return notice.run.status == RunStatus.FAILED
    if not _needs_attention(review, topic):
        return False
    if user:
        return _concerns(user, review, topic) or (user.is_staff and _has_nobody(review, notice))
    return has_team or destination.group in [None, *review.groups, review.escalated_to]


def is_for_team(destination: Destination, agent: str, policy: Policy) -> bool:
    """A channel or a webhook sees what a member of its group would. With no group, no team's."""
    if destination.user:
        return agent not in visibility_of(destination.user, policy).hidden
    return policy.is_on_team(filter(None, [destination.group]), agent)


def _has_nobody(review: Review, notice: NotificationEvent) -> bool:
    """Admins hear of a team's review that nobody who is here may decide."""
    if not notice.policy.agent(review.agent).groups:
        return False
    people = deciders_for(review.agent).prefetch_related("groups")
    return all(person.is_away or why_not(person, review) for person in people)


def _has_message(channel: Destination, notice: NotificationEvent) -> bool:
    """In this order, since a message is stored before its delivery counts as sent."""
    coming = channel.deliveries.filter(due_at__isnull=False, event__review=notice.review)
    posted = SlackMessage.objects.filter(destination=channel, review=notice.review)
    return coming.exists() or posted.exists()


def _needs_resolution(pager: Destination, notice: NotificationEvent) -> bool:
    if Topic.EXPIRY in notice.topics and should_notify(pager, Topic.EXPIRY, notice):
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
    claimant, group = review.claimed_by, review.escalated_to
    if (
        topic == Topic.REMINDER
        and claimant
        and not (claimant.is_away or claimant in review.approvers)
    ):
        return user == claimant
    if topic == Topic.ESCALATION and group and group not in user.memberships:
        members = User.objects.deciders().filter(groups=group)
        return bool(members) and all(member.is_away for member in members)
    return True
