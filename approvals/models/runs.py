import uuid
from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import cached_property

from approvals.models.accounts import User
from approvals.models.attached import AttachedThread
from approvals.models.fields import AnyTextField, EncryptedJSONField, ExactJSONField
from approvals.models.secrets import Secret
from approvals.models.states import Stateful, one_of
from approvals.models.trust import Trust
from approvals.values.secrets import Secrets


class RunStatus(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


LIVE = (RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.WAITING)


class Run(Stateful):
    TRANSITIONS = {
        "queued": {"running", "cancelled"},
        # running -> running: a worker takes over from one that died.
        "running": {"running", "queued", "waiting", "completed", "failed", "cancelled"},
        # waiting -> completed: an agent elsewhere is done with its action.
        "waiting": {"queued", "cancelled", "completed"},
        "failed": {"queued", "cancelled"},
    }

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    agent = models.CharField(max_length=150)
    thread = models.UUIDField(default=uuid.uuid4, db_index=True)
    input = EncryptedJSONField(null=True)
    options = EncryptedJSONField(default=dict, help_text="What the terminal's flags added.")
    elsewhere = models.BooleanField(
        default=False, help_text="It holds one action of an agent that no worker runs."
    )
    gateway = models.BooleanField(default=False, help_text="The MCP gateway runs that action.")
    wanted_until = models.DateTimeField(null=True, help_text="When that action's caller gives up.")
    title = AnyTextField(blank=True)
    started_by = models.ForeignKey(User, models.PROTECT, related_name="runs")
    on_behalf_of = AnyTextField(blank=True)
    trust = models.ForeignKey(Trust, models.PROTECT, null=True, related_name="+", db_index=False)
    status = models.CharField(max_length=10, choices=RunStatus, default=RunStatus.QUEUED)
    error = AnyTextField(blank=True)
    traceback = AnyTextField(blank=True)
    retryable = models.BooleanField(default=True, help_text="Not once the graph ignored a pause.")
    secret_count = models.PositiveIntegerField(default=0, help_text="In its whole conversation.")
    rating = models.PositiveSmallIntegerField(null=True, help_text="Its ratings' rounded mean.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    ended_at = models.DateTimeField(null=True)
    pruned_at = models.DateTimeField(null=True, help_text="When its content was removed.")
    simulated = models.BooleanField(default=False, help_text="Part of the demo's history.")

    # Its first step is stored as a difference from the end of the thread's run before it.
    continues = models.BooleanField(default=False)

    # Since when it needs a worker. Null while it needs none.
    due_at = models.DateTimeField(null=True)
    # The worker or command that has the latest lease, until it lets go or is given up for dead.
    holder = models.UUIDField(null=True)
    # Something was decided while a worker held the run, so it must look again before parking.
    woken = models.BooleanField(default=False)
    # Counts the workers that have held the run. Only the latest may write.
    lease = models.PositiveIntegerField(default=0)
    # Whether the last worker left the graph mid-step, and how many died doing so in a row.
    mid_step = models.BooleanField(default=False)
    crashes = models.PositiveSmallIntegerField(default=0)

    is_nudged = False  # a message about it is on its way
    _secrets: Secrets | None = None

    class Meta:
        ordering = ["-created_at"]
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(
                fields=["due_at"],
                condition=Q(due_at__isnull=False, lease__gt=0),
                name="run_due_again",
            ),
            models.Index(
                fields=["created_at"], condition=Q(rating__isnull=False), name="run_rated"
            ),
            models.Index(fields=["created_at"], condition=Q(simulated=True), name="run_simulated"),
        ]
        constraints = [
            one_of("status", RunStatus, "run"),
            models.UniqueConstraint(
                "thread", condition=Q(status__in=LIVE), name="one_live_run_per_thread"
            ),
            models.CheckConstraint(
                condition=~Q(status__in=["queued", "running"]) | Q(due_at__isnull=False),
                name="the_sweep_can_find_every_busy_run",
            ),
            models.CheckConstraint(condition=Q(rating__range=(1, 5)), name="rating_is_1_to_5"),
        ]

    def __str__(self) -> str:
        return f"{self.agent} run {self.short_id}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def short_id(self) -> str:
        return self.id.hex[:8]

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    @cached_property
    def attached(self) -> AttachedThread | None:
        """If its graph runs on another LangGraph server."""
        return AttachedThread.objects.filter(pk=self.thread).first()

    @property
    def shown_title(self) -> str:
        return self.title or str(self)

    @property
    def secrets(self) -> Secrets:
        """Most conversations have none, and cost no query."""
        if self._secrets is None or self._secrets.stored < self.secret_count:
            self._secrets = Secret.all_of(self.thread) if self.secret_count else Secrets()
        return self._secrets

    @secrets.setter
    def secrets(self, secrets: Secrets) -> None:
        self._secrets, self.secret_count = secrets, secrets.stored

    def reveal(self, value: Any) -> Any:
        """Only to evaluate the policy, to run a call, or to hand a value to a graph."""
        return self.secrets.reveal(value)

    @property
    def shown_person(self) -> str:
        """For exports and messages. `on_behalf_of` itself is kept, since permissions read it."""
        return str(self.secrets.blank(self.on_behalf_of)) if self.on_behalf_of else ""

    def is_held_under(self, lease: int) -> bool:
        return self.holder is not None and self.lease == lease

    def was_requested_by(self, user: User) -> bool:
        names = {user.username.casefold(), user.person, user.email.casefold()} - {""}
        names |= {address.casefold() for address in user.former_emails}
        if self.started_by_id == user.pk or self.on_behalf_of.casefold() in names:
            return True
        return self.started_by.person == user.person


class Rating(models.Model):
    """How well one person thinks that a run went."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="ratings", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    stars = models.PositiveSmallIntegerField()
    comment = AnyTextField(blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint("run", "user", name="one_rating_per_person"),
            models.CheckConstraint(condition=Q(stars__range=(1, 5)), name="stars_are_1_to_5"),
        ]

    def __str__(self) -> str:
        return f"{self.stars} of 5 by {self.user}"


class Step(models.Model):
    """The graph's state after one step, stored as its difference from the step before."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    number = models.PositiveIntegerField()
    checkpoint = models.CharField(max_length=64)
    nodes = ExactJSONField(default=list)
    patch = ExactJSONField(default=list)
    # What runs next, so that a deploy which removes one of those nodes is noticed.
    next_nodes = ExactJSONField(default=list)
    # State keys that finished branches have written since the checkpoint.
    unmerged_keys = ExactJSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint("run", "number", name="steps_are_numbered")]

    def __str__(self) -> str:
        return f"Step {self.number}"


class PrunedThread(models.Model):
    """Its checkpoints have yet to be deleted, which cannot share the transaction that pruned it."""

    thread = models.UUIDField(primary_key=True)

    def __str__(self) -> str:
        return str(self.thread)
