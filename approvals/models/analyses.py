import uuid

from django.db import models
from django.utils import timezone

from approvals.models.fields import AnyTextField, ExactJSONField
from approvals.models.states import one_of


class AnalysisKind(models.TextChoices):
    BACKTEST = "backtest"
    TRAINING = "training"


class Analysis(models.Model):
    """Long work over the history. Only the latest request of each kind matters."""

    kind = models.CharField(max_length=10, choices=AnalysisKind, primary_key=True)
    subject = ExactJSONField(default=dict)
    # Changes with each request and each claim. Only its holder may write.
    ticket = models.UUIDField(default=uuid.uuid4)
    # When a worker may take it, or take it over. Null once it has ended.
    due_at = models.DateTimeField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    done = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(default=0)
    result = ExactJSONField(null=True)
    error = AnyTextField(blank=True)
    requested_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "analyses"
        constraints = [one_of("kind", AnalysisKind, "analysis")]

    def __str__(self) -> str:
        return self.get_kind_display()

    @property
    def has_ended(self) -> bool:
        return self.due_at is None


class LearnedModel(models.Model):
    """The model behind learned risk. Training replaces it."""

    weights = ExactJSONField()
    trade_offs = ExactJSONField(help_text="Cross-validated, by method.")
    held_out = ExactJSONField(help_text="Each judged action's risk, by a model that never saw it.")
    judged = models.PositiveIntegerField()
    wrong = models.PositiveIntegerField()
    trained_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Learned from {self.judged} actions"
