from functools import lru_cache

from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.fields import AnyTextField, ExactJSONField
from approvals.policy.document import Policy


@lru_cache(maxsize=32)
def _parse(document: str) -> Policy:
    return Policy.model_validate_json(document)


class PolicyVersion(models.Model):
    """A published policy. It never changes; the highest number is in force."""

    number = models.PositiveIntegerField(primary_key=True)
    document = models.TextField()
    comment = AnyTextField(blank=True)
    published_by = models.CharField(max_length=200)
    published_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]

    def __str__(self) -> str:
        return f"Policy version {self.number}"

    @property
    def policy(self) -> Policy:
        return _parse(self.document)


class PolicyDraft(models.Model):
    """The one draft that admins share, until it is published or discarded."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    base = models.ForeignKey(PolicyVersion, models.PROTECT, related_name="+")
    document = ExactJSONField()
    editors = ExactJSONField(default=list)  # names, the latest last
    edited_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = verbose_name_plural = "policy"
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_draft")]

    def __str__(self) -> str:
        return "Policy draft"

    @property
    def policy(self) -> Policy:
        return Policy.model_validate(self.document)


class KillSwitchQuerySet(models.QuerySet["KillSwitch"]):
    def engaged(self) -> "KillSwitchQuerySet":
        return self.filter(released_at=None)

    def covering(self, agent: str, tool: str) -> "KillSwitchQuerySet":
        return self.engaged().filter(agent__in=["", agent], tool__in=["", tool])


class KillSwitch(models.Model):
    """Kept apart from policy versions, so that a rollback cannot release it."""

    agent = models.CharField(max_length=150, blank=True, help_text="Empty means every agent.")
    tool = models.CharField(max_length=150, blank=True, help_text="Empty means every tool.")
    reason = AnyTextField(blank=True)
    engaged_by = models.ForeignKey(User, models.PROTECT, related_name="+")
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
