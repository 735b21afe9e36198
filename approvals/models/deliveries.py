"""The outbox, the places it is sent to, and the log of what was sent."""

import uuid
from datetime import datetime, timedelta
from typing import ClassVar

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.audit import AuditEvent
from approvals.models.fields import EncryptedJSONField, EncryptedTextField, ExactJSONField
from approvals.models.states import one_of

KEEP_LOG_FOR = timedelta(days=30)


class Topic(models.TextChoices):
    # For people, by mail or in a channel.
    NEW_REVIEW = "new_review", "New review"
    REMINDER = "reminder"
    ESCALATION = "escalation"
    EXPIRY = "expiry"
    UNKNOWN_OUTCOME = "unknown_outcome", "Unknown outcome"
    FAILED_RUN = "failed_run", "Failed run"
    SUSPENSION = "suspension", "Suspended exemption"
    # For a pager, which need not ask for it.
    RESOLUTION = "resolution"
    # For a message that the Slack app has posted, likewise.
    UPDATE = "update"
    # For webhooks.
    REVIEW_OPENED = "review.opened", "review.opened"
    REVIEW_DECIDED = "review.decided", "review.decided"
    RUN_ENDED = "run.ended", "run.ended"
    # Sent because someone asked.
    TEST = "test"
    PASSWORD_RESET = "password_reset", "Password reset"


ON_REQUEST = (Topic.TEST, Topic.PASSWORD_RESET)
# By the kind of audit event. No other kind enters the outbox.
TOPICS_OF_EVENT: dict[str, tuple[Topic, ...]] = {
    "review.opened": (Topic.NEW_REVIEW, Topic.REVIEW_OPENED),
    "review.reopened": (Topic.NEW_REVIEW, Topic.REVIEW_OPENED),
    "review.rerouted": (Topic.NEW_REVIEW, Topic.REVIEW_OPENED),
    "review.moved": (Topic.NEW_REVIEW, Topic.REVIEW_OPENED),
    "review.reminded": (Topic.REMINDER,),
    "review.escalated": (Topic.ESCALATION,),
    "review.expired": (Topic.EXPIRY, Topic.REVIEW_DECIDED, Topic.RESOLUTION),
    "review.approved": (Topic.REVIEW_DECIDED, Topic.RESOLUTION),
    "review.rejected": (Topic.REVIEW_DECIDED, Topic.RESOLUTION),
    "review.answered": (Topic.REVIEW_DECIDED, Topic.RESOLUTION),
    "review.cancelled": (Topic.REVIEW_DECIDED, Topic.RESOLUTION),
    "spot_check.found_right": (Topic.REVIEW_DECIDED,),
    "spot_check.found_wrong": (Topic.REVIEW_DECIDED,),
    "run.failed": (Topic.FAILED_RUN, Topic.RUN_ENDED),
    "run.completed": (Topic.RUN_ENDED,),
    "run.cancelled": (Topic.RUN_ENDED, Topic.RESOLUTION),
    "run.retried": (Topic.RESOLUTION,),
    "exemption.suspended": (Topic.SUSPENSION,),
}
# Whatever changes what a review's message in Slack shows or offers.
for _kind in (
    *("review.expired", "review.approved", "review.rejected", "review.answered"),
    *("review.cancelled", "review.reopened", "review.edited", "review.tightened"),
    *("review.settings_changed", "review.extended", "review.noted", "review.claimed"),
    *("review.unclaimed", "review.claim_lapsed", "decision.made", "decision.withdrawn"),
    *("review.moved", "decision.lapsed"),
):
    TOPICS_OF_EVENT[_kind] = (*TOPICS_OF_EVENT.get(_kind, ()), Topic.UPDATE)
SLACK_APP = "Slack app"  # the service of a channel whose `url` is a Slack channel's id


class OutboxEntry(models.Model):
    """An event whose recipients have yet to be worked out."""

    event = models.OneToOneField(
        AuditEvent, models.CASCADE, primary_key=True, related_name="+", db_constraint=False
    )

    def __str__(self) -> str:
        return str(self.event)


class Medium(models.TextChoices):
    MAIL = "mail"
    CHANNEL = "channel"
    WEBHOOK = "webhook"


class Destination(models.Model):
    """A person's mailbox, a chat channel or a webhook."""

    medium = models.CharField(max_length=10, choices=Medium)
    name = models.CharField(max_length=150)
    user = models.OneToOneField(User, models.PROTECT, null=True, related_name="mailbox")
    group = models.ForeignKey(Group, models.PROTECT, null=True, blank=True, related_name="+")
    topics = ExactJSONField(null=True, help_text="Null until a person has chosen their mail.")
    is_active = models.BooleanField("active", default=True)
    why_off = models.TextField(blank=True, help_text="If the site switched it off.")

    url = EncryptedTextField(blank=True)
    signing_secret = EncryptedTextField(blank=True)
    old_signing_secrets = EncryptedJSONField(null=True, help_text="Each with the time of its end.")
    # What pages show of the URL, which is itself a secret.
    service = models.CharField(max_length=255, blank=True)

    # One dispatcher at a time sends here.
    claimed_until = models.DateTimeField(default=timezone.now)
    # What happens before this time is gathered into a digest.
    quiet_until = models.DateTimeField(default=timezone.now)
    # It said that it is overloaded, this many times in a row.
    paused_until = models.DateTimeField(null=True)
    pauses = models.PositiveSmallIntegerField(default=0)

    class Meta:
        ordering = ["name"]
        constraints = [
            one_of("medium", Medium, "destination"),
            models.CheckConstraint(
                condition=Q(medium="mail", user__isnull=False, url="")
                | (~Q(medium="mail") & Q(user=None) & ~Q(url="")),
                name="destinations_have_a_user_or_a_url",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_pager(self) -> bool:
        return self.medium == Medium.CHANNEL and self.service == "PagerDuty"

    @property
    def is_in_slack_app(self) -> bool:
        return self.medium == Medium.CHANNEL and self.service == SLACK_APP

    @property
    def is_paused(self) -> bool:
        return self.paused_until is not None and self.paused_until > timezone.now()

    @property
    def old_secrets_in_use(self) -> dict[str, datetime]:
        ends = {old: datetime.fromisoformat(end) for old, end in self.old_signing_secrets or ()}
        return {old: end for old, end in ends.items() if end > timezone.now()}


class Channel(Destination):
    MEDIUM: ClassVar = Medium.CHANNEL

    class Meta:
        proxy = True


class Webhook(Destination):
    MEDIUM: ClassVar = Medium.WEBHOOK

    class Meta:
        proxy = True


class DeliveryStatus(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    SKIPPED = "skipped", "No longer needed"


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def due(self) -> "DeliveryQuerySet":
        now = timezone.now()
        is_listening = Q(destination__is_active=True, destination__quiet_until__lte=now)
        is_listening &= Q(destination__paused_until=None) | Q(destination__paused_until__lte=now)
        return self.filter(is_listening | Q(topic__in=ON_REQUEST), due_at__lte=now)


class Delivery(models.Model):
    """One event for one destination. A digest sends many in one message."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    destination = models.ForeignKey(
        Destination, models.CASCADE, related_name="deliveries", db_index=False
    )
    event = models.ForeignKey(AuditEvent, models.CASCADE, null=True, related_name="+")
    topic = models.CharField(max_length=20, choices=Topic)
    payload = ExactJSONField(null=True, help_text="A webhook's body, the same at every attempt.")
    status = models.CharField(max_length=10, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    attempts = models.PositiveSmallIntegerField(default=0)
    problem = models.TextField(blank=True, help_text="Why the last attempt failed.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    attempted_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, default=timezone.now)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["destination", "created_at"], name="delivery_by_destination"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="delivery_due"),
        ]
        constraints = [
            one_of("status", DeliveryStatus, "delivery"),
            models.CheckConstraint(
                condition=Q(status="pending", due_at__isnull=False)
                | (~Q(status="pending") & Q(due_at=None)),
                name="only_pending_deliveries_fall_due",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.get_topic_display()} for {self.destination}"
