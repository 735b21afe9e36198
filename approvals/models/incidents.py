from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.actions import Action
from approvals.models.fields import AnyTextField
from approvals.models.runs import Run
from approvals.models.states import one_of
from approvals.values.money import Money
from approvals.values.text import one_line


class Severity(models.TextChoices):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


class Preventable(models.TextChoices):
    YES = "yes"
    NO = "no"
    UNSURE = "unsure", "Not sure"


class IncidentStatus(models.TextChoices):
    OPEN = "open"
    RESOLVED = "resolved"
    DISMISSED = "dismissed"  # nothing was wrong after all


class IncidentQuerySet(models.QuerySet["Incident"]):
    def open(self) -> "IncidentQuerySet":
        return self.filter(status=IncidentStatus.OPEN)

    def about(self, agent: str, tool: str) -> "IncidentQuerySet":
        """Empty means any. An incident that names a tool but no agent is about every agent's."""
        found = self.filter(tool=tool) if tool else self
        if not agent:
            return found
        return found.filter(Q(agent=agent) | (Q(agent="") & ~Q(tool="")))

    def upheld(self) -> "IncidentQuerySet":
        """Open or resolved: the cases that a later policy should still catch."""
        return self.exclude(status=IncidentStatus.DISMISSED)


class Incident(models.Model):
    """Something an agent got wrong. One about an action also names that action's run."""

    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="incidents")
    action = models.ForeignKey(Action, models.PROTECT, null=True, related_name="incidents")
    agent = models.CharField(max_length=150, blank=True)
    tool = models.CharField(max_length=150, blank=True)

    what_happened = AnyTextField()
    severity = models.CharField(max_length=10, choices=Severity, default=Severity.MEDIUM)
    cost = models.DecimalField(max_digits=19, decimal_places=6, null=True)
    currency = models.CharField(max_length=3, default="USD", help_text="The site's at the time.")
    preventable = models.CharField(
        max_length=10,
        choices=Preventable,
        default=Preventable.UNSURE,
        help_text="Whether a review would have stopped it.",
    )
    fix = AnyTextField(blank=True)
    status = models.CharField(max_length=10, choices=IncidentStatus, default=IncidentStatus.OPEN)
    version = models.PositiveIntegerField(default=1)

    opened_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    closed_at = models.DateTimeField(null=True)

    objects = IncidentQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "-id"]
        constraints = [
            one_of("status", IncidentStatus, "incident"),
            one_of("severity", Severity, "incident"),
            one_of("preventable", Preventable, "incident"),
            models.CheckConstraint(
                condition=Q(action=None) | Q(run__isnull=False), name="incident_names_its_run"
            ),
        ]

    def __str__(self) -> str:
        return f"Incident {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("incident", args=[self.pk])

    @property
    def is_open(self) -> bool:
        return self.status == IncidentStatus.OPEN

    @property
    def money(self) -> Money | None:
        return None if self.cost is None else Money(self.cost, self.currency)

    @property
    def summary(self) -> str:
        return one_line(self.what_happened, 110)
