import json
from datetime import UTC
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.actions import Action
from approvals.models.fields import ExactJSONField
from approvals.models.reviews import Review
from approvals.models.runs import Run

if TYPE_CHECKING:
    _CharField = models.CharField[str, str]
else:
    _CharField = models.CharField

# For filters: each area's name, and a pattern for its kinds of event.
AREAS = {
    "reviews": ("Reviews", "^(review|decision|spot_check)"),
    "runs": ("Runs and actions", "^(run|action|opinion)"),
    "incidents": ("Incidents", "^incident"),
    "policy": ("Policy", "^(policy|draft|autonomy|model|grant|exemption|tool|history)"),
    "kill_switch": ("Kill switches", "^kill_switch"),
    "team": ("Team", "^(user|group|token|saved_reason|sign_in|provider_group)"),
    "notifications": ("Notifications", "^(mail|channel|webhook|delivery|slack)"),
}
MAY_QUOTE_SECRETS = (
    *("run.started", "run.failed", "action.retried", "action.unknown"),
    *("review.edited", "review.reopened"),
)


class DigestField(_CharField):
    """Filled in as its event is added, in bulk or not."""

    def pre_save(self, event: Any, add: bool) -> Any:
        if add and not event.digest:
            event.digest = event.work_out_digest()
        return event.digest


class AuditEvent(models.Model):
    """One change, written in the transaction that made it.

    Triggers refuse to delete an event, and to change one other than by sealing it once.
    """

    at = models.DateTimeField(default=timezone.now, db_index=True)
    kind = models.CharField(max_length=40)
    actor = models.CharField(max_length=200)
    # These rows are never deleted, so PostgreSQL is spared three look-ups for each event.
    run = models.ForeignKey(
        Run, models.PROTECT, null=True, related_name="events", db_constraint=False
    )
    action = models.ForeignKey(
        Action, models.PROTECT, null=True, related_name="+", db_index=False, db_constraint=False
    )
    review = models.ForeignKey(
        Review,
        models.PROTECT,
        null=True,
        related_name="events",
        db_index=False,
        db_constraint=False,
    )
    data = ExactJSONField(default=dict)
    digest = DigestField(max_length=64)
    # Its place in the chain, and the chain's hash up to there. The sweep sets them.
    position = models.BigIntegerField(null=True)
    link = models.CharField(max_length=64, blank=True)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["id"], condition=Q(position=None), name="event_unsealed")]
        constraints = [
            models.UniqueConstraint(
                "position", condition=Q(position__isnull=False), name="one_event_per_position"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} by {self.actor}"

    @property
    def header(self) -> dict[str, str | None]:
        ids = {"run": self.run_id, "action": self.action_id, "review": self.review_id}
        at = self.at.astimezone(UTC).isoformat(timespec="microseconds")
        return {"at": at, "kind": self.kind, "actor": self.actor} | {
            name: str(pk) if pk else None for name, pk in ids.items()
        }

    @property
    def shown_data(self) -> Any:
        """Release 0.1 sealed free text in its events, and a secret there can only be masked."""
        may_quote = self.kind in MAY_QUOTE_SECRETS
        return self.run.secrets.blank(self.data) if self.run and may_quote else self.data

    @property
    def text(self) -> dict[str, Any]:
        return self.free_text.values if hasattr(self, "free_text") else {}

    def work_out_digest(self) -> str:
        """The data counts through a digest of its own, so it could be erased and still verify."""
        return _digest([*self.header.values(), _digest(self.data)])


class EventText(models.Model):
    """An event's free text, such as an error. Not sealed, so it can be rewritten or pruned."""

    event = models.OneToOneField(
        AuditEvent, models.CASCADE, primary_key=True, related_name="free_text"
    )
    values = ExactJSONField()

    def __str__(self) -> str:
        return f"Text of event {self.pk}"


class AuditHead(models.Model):
    """The end of the chain. Locking this one row is how sealers take turns."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    position = models.BigIntegerField(default=0)
    link = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_chain")]

    def __str__(self) -> str:
        return f"{self.position}:{self.link}"


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()
