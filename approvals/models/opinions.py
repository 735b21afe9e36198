"""Second opinions on actions, and what follows from their record."""

from collections.abc import Iterable

from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.actions import Action, ActionStatus
from approvals.models.fields import AnyTextField, ExactJSONField

SIMULATED = "simulated"  # the name of the demo's model


class Opinion(models.Model):
    """What a language model makes of an action as it was proposed, or why it gave no answer."""

    action = models.OneToOneField(Action, models.PROTECT, primary_key=True, related_name="opinion")
    reader = models.CharField(max_length=32, help_text="See `Policy.reader_for`.")
    model = models.CharField(max_length=150)

    # One random number decides both the blind review and the spot check. So the actions that people
    # judge without seeing the opinion are a fair sample, whether it held them or let them run.
    draw = models.FloatField()
    blind_rate = models.FloatField()
    spot_check_rate = models.FloatField(default=0, help_text="Were an exemption to let it run.")
    exemptions = ExactJSONField(default=list, help_text="The names of those that might.")

    is_awaited = models.BooleanField(default=False, help_text="A rule reads it.")
    # These two are kept only until it ends.
    admission = ExactJSONField(null=True, help_text="What finishing the assessment needs.")
    subgraph_state = ExactJSONField(null=True)

    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    asked_at = models.DateTimeField(null=True, db_index=True)
    ends_by = models.DateTimeField(null=True, help_text="Null once it has ended.")

    p_wrong = models.FloatField(null=True)
    why = AnyTextField(blank=True)
    sources = ExactJSONField(default=list, help_text="The messages and results that it rests on.")
    problem = AnyTextField(blank=True, help_text="Why there is no answer.")
    is_void = models.BooleanField(default=False, help_text="The action has been edited.")
    input_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(
                fields=["ends_by"], condition=Q(ends_by__isnull=False), name="opinion_unended"
            ),
            models.Index(fields=["reader"], name="opinion_by_reader"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(p_wrong=None) | Q(p_wrong__range=(0, 1)), name="opinion_is_a_chance"
            )
        ]

    def __str__(self) -> str:
        return f"Opinion on {self.action_id}"

    @property
    def has_ended(self) -> bool:
        return self.ends_by is None

    @property
    def is_simulated(self) -> bool:
        return self.model == SIMULATED

    @property
    def is_blind(self) -> bool:
        return self.draw < self.blind_rate

    @property
    def is_hidden(self) -> bool:
        """From people who have yet to judge the action."""
        action = self.action
        if action.tier == "auto":
            checks = action.reviews.all()
            may_be_checked = action.ended_at is None and self.draw < action.spot_check_rate
            return may_be_checked or any(check.is_open for check in checks)
        return self.is_blind and action.status == ActionStatus.PENDING

    @property
    def is_shown(self) -> bool:
        return self.p_wrong is not None and not (self.is_void or self.is_hidden)


class StoredAnswer(models.Model):
    """An opinion that a backtest asked for, kept so that the next one need not."""

    reader = models.CharField(max_length=32)
    subject = models.CharField(max_length=36, help_text="An action's id, or a digest of the case.")
    p_wrong = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint("reader", "subject", name="one_answer_per_case")]

    def __str__(self) -> str:
        return self.subject


class SuspensionQuerySet(models.QuerySet["Suspension"]):
    def in_force(self) -> "SuspensionQuerySet":
        return self.filter(resumed_at=None)

    def among(self, exemptions: Iterable[str]) -> tuple[str, ...]:
        """Give the names of those that read the second opinion. Returns the suspended ones."""
        suspensions, names = list(self.in_force()), map(str.casefold, exemptions)
        return tuple(name for name in names if any(each.covers(name) for each in suspensions))


class Suspension(models.Model):
    """An exemption that reads the second opinion has missed too much, or has a new model."""

    rule = models.CharField(max_length=450, help_text="Its name, in lower case.")
    spared = ExactJSONField(default=list, help_text="The others like it at the time.")
    missed = models.PositiveIntegerField()
    caught = models.PositiveIntegerField()
    suspended_at = models.DateTimeField(default=timezone.now)
    resumed_at = models.DateTimeField(null=True)
    resumed_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", db_index=False
    )

    objects = SuspensionQuerySet.as_manager()

    class Meta:
        ordering = ["suspended_at"]
        constraints = [
            models.UniqueConstraint(
                "rule", condition=Q(resumed_at=None), name="one_suspension_per_rule"
            )
        ]

    def __str__(self) -> str:
        return self.rule

    @property
    def is_for_a_new_model(self) -> bool:
        return not self.missed

    def covers(self, exemption: str) -> bool:
        """A later one is covered too, or a new name would lift the suspension."""
        return exemption not in self.spared
