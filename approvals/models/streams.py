from django.db import models
from django.utils import timezone

from approvals.models.fields import EncryptedTextField
from approvals.models.runs import Run


class StreamBatch(models.Model):
    """What a graph streamed within a moment. It is kept for minutes, and nothing depends on it.

    Its secrets are masked as it is read, since one may span batches or be recognised only later.
    """

    run = models.ForeignKey(
        Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )
    lease = models.PositiveIntegerField()
    first = models.PositiveIntegerField(help_text="How many events of its turn came before it.")
    steps = models.PositiveIntegerField(help_text="How many steps of its run came before it.")
    events = EncryptedTextField(help_text="As JSON, one a line.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        verbose_name_plural = "stream batches"
        constraints = [
            models.UniqueConstraint("run", "lease", "first", name="stream_is_in_order"),
        ]

    def __str__(self) -> str:
        return f"Events from {self.lease}-{self.first}"
