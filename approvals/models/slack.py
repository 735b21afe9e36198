"""The site's Slack app, who is who in its workspace, and what it has posted."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.deliveries import Destination
from approvals.models.fields import EncryptedTextField
from approvals.models.reviews import Review


class SlackApp(models.Model):
    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    bot_token = EncryptedTextField()
    signing_secret = EncryptedTextField(blank=True)
    app_token = EncryptedTextField(blank=True, help_text="For Socket Mode.")
    workspace_id = models.CharField(max_length=40)
    workspace = models.CharField(max_length=255)
    problem = models.TextField(blank=True, help_text="Why Socket Mode could not connect.")

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_slack_app")]

    def __str__(self) -> str:
        return self.workspace


class SlackIdentity(models.Model):
    user = models.OneToOneField(User, models.PROTECT, primary_key=True, related_name="slack")
    member_id = models.CharField(max_length=40, unique=True)
    name = models.CharField(max_length=255)
    linked_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "Slack identities"

    def __str__(self) -> str:
        return f"{self.name} ({self.member_id})"


class SlackMessage(models.Model):
    destination = models.ForeignKey(Destination, models.CASCADE, related_name="+", db_index=False)
    review = models.ForeignKey(Review, models.PROTECT, related_name="+", db_index=False)
    channel = models.CharField(max_length=40)
    ts = models.CharField(max_length=40, help_text="Slack's id for it.")

    class Meta:
        constraints = [
            models.UniqueConstraint("destination", "review", name="one_message_per_review")
        ]

    def __str__(self) -> str:
        return f"{self.channel} {self.ts}"
