from django.db import models
from django.utils import timezone

from approvals.models.actions import Action
from approvals.models.fields import ExactJSONField
from approvals.models.reviews import Review
from approvals.models.runs import Run


class AuditEvent(models.Model):
    """One change, written in the transaction that made it. Rows are only ever added."""

    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=40)
    actor = models.CharField(max_length=200)
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="events")
    action = models.ForeignKey(Action, models.PROTECT, null=True, related_name="+", db_index=False)
    review = models.ForeignKey(Review, models.PROTECT, null=True, related_name="events")
    data = ExactJSONField(default=dict)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.kind} by {self.actor}"
