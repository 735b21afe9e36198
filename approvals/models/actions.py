import uuid
from dataclasses import replace
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from approvals.models.accounts import User
from approvals.models.fields import (
    AnyTextField,
    EncryptedBinaryField,
    EncryptedJSONField,
    ExactJSONField,
)
from approvals.models.policies import PolicyVersion
from approvals.models.runs import Run
from approvals.models.states import Stateful, one_of
from approvals.models.trust import Trust
from approvals.policy.assessment import Assessment
from approvals.policy.facts import Call, Declaration
from approvals.policy.past import SHARED_SESSION
from approvals.values.changes import same
from approvals.values.money import Money, with_conversion
from approvals.values.text import label


class ActionStatus(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    EXECUTING = "executing"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown", "Outcome unknown"
    RELEASED = "released", "Released to the agent"
    REJECTED = "rejected"
    ANSWERED = "answered"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    DENIED = "denied"


NOT_STARTED = (ActionStatus.PENDING, ActionStatus.APPROVED)
SETBACKS = (ActionStatus.FAILED, ActionStatus.REJECTED)
REFUSED = (
    ActionStatus.REJECTED,
    ActionStatus.EXPIRED,
    ActionStatus.CANCELLED,
    ActionStatus.DENIED,
)


class Action(Stateful):
    """One call of one tool, whether it waited for a person or not."""

    TRANSITIONS = {
        "pending": {"approved", "rejected", "answered", "expired", "cancelled", "denied"},
        # released: the agent runs the tool itself, and does not say how it went.
        "approved": {"executing", "released", "denied", "cancelled", "pending", "unknown"},
        # Back to pending: the graph could not take the decision, or the state edit with it.
        "answered": {"pending"},
        "rejected": {"pending"},
        # released -> approved: the tool is about to execute, and the gate takes it from there.
        "released": {"pending", "approved"},
        # executing -> approved: it has an idempotency key, or paused part-way for a person.
        "executing": {"succeeded", "failed", "unknown", "approved"},
        "failed": {"approved", "unknown"},
        # unknown -> executing: an agent elsewhere reports its outcome late.
        "unknown": {"succeeded", "approved", "cancelled", "executing"},
    }

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.PROTECT, related_name="actions", db_index=False)
    # Where in the run the call is made, and how many were made there before it.
    scope = models.CharField(max_length=64)
    position = models.PositiveIntegerField()
    checkpoint = models.CharField(max_length=64)
    # This and `assessed` hold digests of arguments, from which a short secret could be guessed.
    identity = EncryptedJSONField(null=True, help_text="By which a replayed node finds it again.")
    model_call = models.CharField(
        max_length=32,
        blank=True,
        help_text="The tool call that LangChain's middleware asked about.",
    )
    agent = models.CharField(max_length=150)
    tool = models.CharField(max_length=150)
    session = models.CharField(max_length=200)
    account = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    on_behalf_of = AnyTextField(blank=True)
    trust = models.ForeignKey(Trust, models.PROTECT, null=True, related_name="+", db_index=False)

    proposed_args = ExactJSONField()
    args = ExactJSONField(help_text="The arguments that run, with any edits.")
    declared = ExactJSONField(null=True)
    idempotent = models.BooleanField(help_text="The tool takes an idempotency key.")

    policy_version = models.ForeignKey(
        PolicyVersion, models.PROTECT, related_name="+", db_index=False
    )
    checked_under = models.PositiveIntegerField(
        default=0, help_text="The latest policy version that it has been held against."
    )
    assessed = EncryptedJSONField()
    # Copied out of the assessment, to be filtered and summed.
    tier = models.CharField(max_length=5)
    basis = models.CharField(max_length=10)
    score = models.DecimalField(max_digits=3, decimal_places=2)
    # What it costs in its own currency, or null where that is not stated. A currency that is not
    # known is empty.
    amount = models.DecimalField(max_digits=19, decimal_places=6, null=True)
    currency = models.CharField(max_length=3, blank=True)
    # The same in the site's currency of the time. Without a rate, the cost is 0.
    rate = models.DecimalField(max_digits=24, decimal_places=12, null=True)
    cost = models.DecimalField(max_digits=19, decimal_places=6)
    cost_currency = models.CharField(max_length=3)
    grant = models.ForeignKey(
        "Grant", models.PROTECT, null=True, related_name="actions", db_index=False
    )
    trust_snapshot = ExactJSONField(null=True, help_text="The person's trust when it was proposed.")
    learned_risk = models.FloatField(null=True)
    learned_reasons = ExactJSONField(null=True)
    second_opinion = models.FloatField(null=True, help_text="Only where the rules were given it.")
    confidence = models.DecimalField(max_digits=3, decimal_places=2, null=True)
    floored = models.BooleanField(default=False, help_text="A floor asked for a review.")
    spot_check_rate = models.DecimalField(
        max_digits=7, decimal_places=6, default=0, help_text="Its chance of being spot-checked."
    )

    status = models.CharField(max_length=10, choices=ActionStatus)
    held = models.BooleanField(default=False, help_text="Stopped by the kill switch.")
    attempts = models.PositiveSmallIntegerField(default=0)
    reason = AnyTextField(blank=True, help_text="Why it was refused, or how it failed.")
    result = EncryptedJSONField(null=True)
    # The tool's return value or exception, in the gate's own encoding.
    replay = EncryptedBinaryField(null=True)
    failed_its_run = models.BooleanField(default=False, help_text="The graph let its error out.")
    may_have_run = models.BooleanField(default=False, help_text="It was set to be retried by key.")
    paused = models.BooleanField(default=False, help_text="Part-way, and not cleared to restart.")
    code = AnyTextField(blank=True, help_text="The tool's source, once it has paused part-way.")
    created_at = models.DateTimeField(default=timezone.now)
    approved_at = models.DateTimeField(null=True, help_text="When a person approved it.")
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["created_at"]
        indexes = [
            models.Index(fields=["created_at"], name="action_by_time"),
            models.Index(fields=["session", "created_at"], name="action_by_session"),
            models.Index(
                fields=["trust", "tool", "created_at"],
                condition=Q(trust__isnull=False),
                name="action_by_person",
            ),
            # A session can be long. Its cap needs only its last approval and what has cost money.
            models.Index(
                fields=["session", "approved_at"],
                condition=Q(approved_at__isnull=False),
                name="action_session_approvals",
            ),
            models.Index(
                fields=["session", "created_at"],
                condition=Q(cost__gt=0),
                name="action_session_spend",
            ),
            models.Index(
                fields=["grant"], condition=Q(grant__isnull=False), name="action_by_grant"
            ),
            models.Index(
                fields=["checked_under"], condition=Q(status="pending"), name="action_pending"
            ),
            models.Index(fields=["run"], condition=Q(held=True), name="action_held"),
        ]
        constraints = [
            one_of("status", ActionStatus, "action"),
            models.UniqueConstraint("run", "scope", "position", name="one_action_per_call"),
            models.CheckConstraint(condition=Q(cost__gte=0), name="cost_is_not_negative"),
            models.CheckConstraint(
                condition=Q(attempts=0) | Q(tier="auto") | Q(approved_at__isnull=False),
                name="only_approved_actions_are_attempted",
            ),
        ]

    def __str__(self) -> str:
        name = label(self.tool)
        return f"{name} · {self.shown_cost}" if self.amount else name

    @property
    def money(self) -> Money | None:
        return None if self.amount is None else Money(self.amount, self.currency)

    @property
    def shown_cost(self) -> str:
        """In its own currency, with the converted amount beside it."""
        if self.money is None:
            return "Not stated"
        converted = Money(self.cost, self.cost_currency) if self.rate else None
        return with_conversion(self.money, converted)

    @cached_property
    def assessment(self) -> Assessment:
        return Assessment.from_json(self.assessed)

    @property
    def call(self) -> Call:
        declared = Declaration.from_stored(self.declared)
        call = Call(
            self.tool,
            self.real_args,
            self.agent,
            self.on_behalf_of,
            declared,
            self.learned_risk,
            second_opinion=self.second_opinion,
        )
        if self.run.elsewhere:
            # At the gateway, the agent's name is that of the server which really runs the tool.
            account = "" if self.run.gateway else self.account.username
            return replace(call, is_outside=True, account=account)
        return call

    @property
    def passed_on_opinion(self) -> list[str]:
        """The exemption that let it run alone on a second opinion, if one did, by its name."""
        if self.second_opinion is None or (self.tier, self.basis) != ("auto", "exemption"):
            return []
        passing = self.policy_version.policy.passing_on_opinion
        return [name for name in self.assessment.rules if name.casefold() in passing]

    @property
    def has_own_session(self) -> bool:
        """False for one from elsewhere that named none, and shares its account's and person's."""
        return not self.session.startswith(SHARED_SESSION)

    @property
    def was_edited(self) -> bool:
        return not same(self.args, self.proposed_args)

    @property
    def real_args(self) -> Any:
        return self.run.reveal(self.args)


class CapCharge(models.Model):
    """An action's cost counts against this allowance: one rule's cap, for one customer or such."""

    action = models.ForeignKey(Action, models.CASCADE, related_name="charges", db_index=False)
    key = models.CharField(max_length=32)
    at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["key", "at"], name="charge_by_cap")]
        constraints = [models.UniqueConstraint("action", "key", name="one_charge_per_cap")]

    def __str__(self) -> str:
        return self.key


class Subject(models.Model):
    """Something an action is about, such as a customer or an order."""

    action = models.ForeignKey(Action, models.CASCADE, related_name="subjects")
    key = models.CharField(max_length=32)

    class Meta:
        indexes = [models.Index(fields=["key"], name="subject_by_key")]

    def __str__(self) -> str:
        return self.key
