"""What the site notes of where it runs: its workers and its database."""

from django.db import models
from django.db.models import Q

from approvals.models.fields import ExactJSONField


class Heartbeat(models.Model):
    """What one worker last said of itself."""

    id = models.UUIDField(primary_key=True)
    is_worker = models.BooleanField(default=True, help_text="Or a command that works on one run.")
    alive_until = models.DateTimeField()
    swept_at = models.DateTimeField(null=True, help_text="When it last finished a sweep.")

    def __str__(self) -> str:
        return f"Worker {self.id.hex[:8]}"


class DatabaseIdentity(models.Model):
    """The one row that says where this database was last used. A restored copy is elsewhere."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    fingerprint = ExactJSONField()

    class Meta:
        verbose_name_plural = "database identities"
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_identity")]

    def __str__(self) -> str:
        return "The database's identity"
