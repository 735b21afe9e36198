from django.db import models
from django.utils import timezone


class HeartbeatQuerySet(models.QuerySet["Heartbeat"]):
    def alive(self) -> "HeartbeatQuerySet":
        return self.filter(alive_until__gt=timezone.now())


class Heartbeat(models.Model):
    """What one worker last said of itself."""

    id = models.UUIDField(primary_key=True)
    alive_until = models.DateTimeField()
    swept_at = models.DateTimeField(null=True, help_text="When it last finished a sweep.")

    objects = HeartbeatQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Worker {self.id.hex[:8]}"
