"""What is known here of threads that run on another LangGraph server."""

import uuid

from django.db import models
from django.utils import timezone

from approvals.models.fields import AnyTextField


class AttachedThread(models.Model):
    """Its two ids are unrelated, or a caller who chose one could read someone else's thread."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, help_text="As its runs name it.")
    agent = models.CharField(max_length=150)
    id_there = models.CharField(max_length=255)
    seen = models.CharField(
        max_length=100, blank=True, help_text="Its status there, and since when."
    )
    look_at = models.DateTimeField(null=True, help_text="When its run goes on, even if unchanged.")
    pause = models.CharField(max_length=64, blank=True, help_text="The last that was taken up.")
    problem = AnyTextField(blank=True, help_text="Why its run could not go on.")
    refusals = models.PositiveSmallIntegerField(default=0, help_text="By its server, in a row.")

    class Meta:
        constraints = [models.UniqueConstraint("agent", "id_there", name="attached_once")]

    def __str__(self) -> str:
        return self.id_there

    @property
    def is_busy(self) -> bool:
        return self.seen.startswith("busy ")


class AttachedRequest(models.Model):
    """An input or a resume. It is stored before it is sent, and never sent while it is stored."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, help_text="It is sent along.")
    run = models.ForeignKey("Run", models.CASCADE, related_name="+", db_index=False)
    pause = models.CharField(max_length=64, blank=True, help_text="Empty for the run's input.")
    sent_at = models.DateTimeField(default=timezone.now)
    has_arrived = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint("run", "pause", name="sent_once")]

    def __str__(self) -> str:
        return "the decision" if self.pause else "the input"
