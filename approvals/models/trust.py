from typing import Any, cast, get_args

from django.db import models
from django.utils import timezone

from approvals.models.accounts import User
from approvals.policy.trust import TrackRecord
from approvals.policy.vocabulary import Autonomy


class Trust(models.Model):
    """A person's track record through one account, so that no application borrows another's."""

    account = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    person = models.CharField(max_length=400)
    completed_runs = models.PositiveIntegerField(default=0)
    approved = models.PositiveIntegerField(default=0)
    rejected = models.PositiveIntegerField(default=0)
    open_incidents = models.PositiveIntegerField(default=0)
    pinned = models.CharField(
        "pinned level",
        max_length=12,
        blank=True,
        choices=[(level, level.title()) for level in get_args(Autonomy)],
        help_text="Holds this person at one level, whatever their record.",
    )
    # Hysteresis and established patterns count only actions after this.
    reset_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "autonomy level"
        ordering = ["person"]
        constraints = [models.UniqueConstraint("account", "person", name="one_trust_per_person")]

    def __str__(self) -> str:
        return f"{self.person} through {self.account}"

    @property
    def record(self) -> TrackRecord:
        pinned = cast(Any, self.pinned or None)
        return TrackRecord(
            self.completed_runs, self.approved, self.rejected, pinned, self.open_incidents
        )
