from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.fields import AnyTextField, ExactJSONField
from approvals.models.reviews import Review
from approvals.models.states import one_of
from approvals.values.diffs import Diff, compare_edit

LONG_STREAK = 10


class Verdict(models.TextChoices):
    APPROVE = "approve", "Approved"
    REJECT = "reject", "Rejected"
    ANSWER = "answer", "Answered"
    EDIT = "edit", "Edited"
    SAME = "same", "Same as before"


class Decision(models.Model):
    """One person's say on one version of a review. Rows are only ever added.

    An edit is not a vote: it ends its version, and the editor's approval is a row on the next.
    """

    review = models.ForeignKey(Review, models.PROTECT, related_name="decisions")
    version = models.PositiveIntegerField()
    user = models.ForeignKey(User, models.PROTECT, related_name="decisions", db_index=False)
    verdict = models.CharField(max_length=10, choices=Verdict)
    reason = AnyTextField(blank=True)
    answer = ExactJSONField(null=True)
    # For an edit: {"args": ..., "state": ...} on each side.
    before = ExactJSONField(null=True)
    after = ExactJSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    withdrawn_at = models.DateTimeField(null=True, help_text="From then on it counts for nothing.")
    # For a vote: the longest that it can have taken, or null for the first after a break.
    seconds = models.FloatField(null=True)
    streak = models.PositiveIntegerField(default=0, help_text="Very fast approvals in a row.")

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["user", "id"], name="decision_by_user"),
            models.Index(
                fields=["created_at"], condition=Q(streak__gte=LONG_STREAK), name="decision_streaks"
            ),
        ]
        constraints = [
            one_of("verdict", Verdict, "decision"),
            models.UniqueConstraint(
                "review",
                "version",
                "user",
                condition=~Q(verdict=Verdict.EDIT) & Q(withdrawn_at=None),
                name="one_vote_per_person_and_version",
            ),
            models.CheckConstraint(
                condition=~Q(verdict=Verdict.REJECT, reason=""), name="rejections_give_a_reason"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.get_verdict_display()} by {self.user}"

    @property
    def edit(self) -> Diff | None:
        return compare_edit(self.before, self.after) if self.verdict == Verdict.EDIT else None


class EditedField(models.Model):
    """An argument or a state key that a reviewer changed, kept apart to be counted."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="edited_fields", db_index=False)
    name = AnyTextField()

    class Meta:
        constraints = [models.UniqueConstraint("review", "name", name="one_row_per_edited_field")]

    def __str__(self) -> str:
        return self.name


class Note(models.Model):
    """Between reviewers. The agent never sees it."""

    review = models.ForeignKey(Review, models.PROTECT, related_name="notes")
    author = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    text = AnyTextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Note by {self.author}"


class SavedReason(models.Model):
    text = models.CharField(max_length=300, help_text="The agent reads this, so say what to do.")
    tool = models.CharField(
        max_length=150, blank=True, help_text="Offer it for this tool only. Empty means all."
    )

    class Meta:
        verbose_name = "saved rejection reason"
        ordering = ["-tool", "text"]

    def __str__(self) -> str:
        return self.text
