from functools import lru_cache

from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.fields import AnyTextField, ExactJSONField
from approvals.policy.document import Policy
from approvals.policy.vocabulary import STORED, fold


@lru_cache(maxsize=32)
def _parse(document: str) -> Policy:
    return Policy.model_validate_json(document, context=STORED)


class PolicyVersion(models.Model):
    """A published policy. It never changes; the highest number is in force."""

    number = models.PositiveIntegerField(primary_key=True)
    document = models.TextField()
    comment = AnyTextField(blank=True)
    authors = ExactJSONField(default=dict, help_text="Who drafted each changed entry, by key.")
    published_by = models.CharField(max_length=200)
    published_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]

    def __str__(self) -> str:
        return f"Policy version {self.number}"

    @property
    def policy(self) -> Policy:
        return _parse(self.document)


class PolicyProposal(models.Model):
    """A policy that is published once a second admin agrees."""

    document = models.TextField()
    replaces = models.PositiveIntegerField(help_text="The version that was in force.")
    comment = AnyTextField(blank=True)
    authors = ExactJSONField(default=dict)
    proposed_by = models.CharField(max_length=200)
    proposed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Proposal {self.pk}"

    @property
    def policy(self) -> Policy:
        return _parse(self.document)


class DraftChange(models.Model):
    """One unpublished change to the policy in force. Together they are the draft."""

    key = models.CharField(max_length=200, unique=True)
    value = ExactJSONField(null=True, help_text="Null removes the entry.")
    was = ExactJSONField(null=True, help_text="What was in force when it was edited.")
    edited_by = models.CharField(max_length=200)
    edited_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.key


class KillSwitchQuerySet(models.QuerySet["KillSwitch"]):
    def engaged(self) -> "KillSwitchQuerySet":
        return self.filter(released_at=None)

    def on_everything(self) -> "KillSwitchQuerySet":
        return self.engaged().filter(agent="", tool="")


class KillSwitch(models.Model):
    """Kept apart from policy versions, so that a rollback cannot release it."""

    agent = models.CharField(max_length=150, blank=True, help_text="Empty means every agent.")
    tool = models.CharField(max_length=150, blank=True, help_text="Empty means every tool.")
    reason = AnyTextField(blank=True)
    # Null where the site stopped its agents by itself.
    engaged_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", db_index=False
    )
    engaged_at = models.DateTimeField(default=timezone.now)
    released_at = models.DateTimeField(null=True, blank=True)

    objects = KillSwitchQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "kill switches"
        ordering = ["-engaged_at"]
        constraints = [
            models.UniqueConstraint(
                "agent", "tool", condition=Q(released_at=None), name="one_switch_per_scope"
            )
        ]

    def __str__(self) -> str:
        if self.tool:
            return f"{self.tool} in {self.agent}" if self.agent else f"the tool {self.tool}"
        return f"the agent {self.agent}" if self.agent else "all agents"

    def covers(self, agent: str, tool: str) -> bool:
        """In any letter case: a switch on billing stops Billing."""
        return fold(self.agent) in ("", fold(agent)) and fold(self.tool) in ("", fold(tool))
