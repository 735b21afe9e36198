import uuid
from typing import Any

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Exists, OuterRef, Prefetch, Q
from django.urls import reverse
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.actions import Action
from approvals.models.fields import AnyTextField, EncryptedJSONField, ExactJSONField
from approvals.models.opinions import Opinion
from approvals.models.review_kinds import RULES, Rejection, ReviewKind, Rules
from approvals.models.runs import Run
from approvals.models.states import Stateful, one_of
from approvals.policy.assessment import Approvers
from approvals.values.answers import ExpectedAnswer, may_be_a_no
from approvals.values.changes import same
from approvals.values.schemas import schema_errors
from approvals.values.text import one_line


class ReviewStatus(models.TextChoices):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    ANSWERED = "answered"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


OPEN = Q(status=ReviewStatus.OPEN)
# The kind of audit event that closes a spot check, by its status. It approves and rejects nothing.
FINDING_EVENTS = {"approved": "spot_check.found_right", "rejected": "spot_check.found_wrong"}
_FINDINGS = {"approved": "Found right", "rejected": "Found wrong", "expired": "Lapsed"}
_BULKY = (
    *("prompt", "payload", "keywords", "pending", "subgraph_state", "identity", "expected", "code"),
    *(f"run__{name}" for name in ("input", "options", "error", "traceback")),
    *(
        f"action__{name}"
        for name in ("args", "proposed_args", "result", "replay", "assessed", "identity")
    ),
    *("action__opinion__admission", "action__opinion__subgraph_state"),
)


class ReviewQuerySet(models.QuerySet["Review"]):
    def open(self) -> "ReviewQuerySet":
        """Those that a run waits for, which leaves out spot checks."""
        return self.filter(OPEN).exclude(kind=ReviewKind.SPOT_CHECK)

    def open_spot_checks(self) -> "ReviewQuerySet":
        return self.filter(OPEN, kind=ReviewKind.SPOT_CHECK)

    def routed_to(self, user: User) -> "ReviewQuerySet":
        """Those that name no group, or one of the user's."""
        routes = Quorum.objects.filter(review=OuterRef("pk"), group__isnull=False)
        groups = user.groups.all()
        return self.filter(
            ~Exists(routes) | Exists(routes.filter(group__in=groups)) | Q(escalated_to__in=groups)
        )

    def with_details(self) -> "ReviewQuerySet":
        related = ("run__started_by", "action__opinion", "assignee", "escalated_to")
        return self.select_related(*related).prefetch_related("quorums__group")

    def for_listing(self) -> "ReviewQuerySet":
        """A fixed number of queries, and none of the columns that can be megabytes."""
        decisions = self.model._meta.get_field("decisions").related_model._default_manager
        votes = decisions.defer("before", "after", "answer").select_related("user")
        return self.with_details().defer(*_BULKY).prefetch_related(Prefetch("decisions", votes))


class Review(Stateful):
    """Something that waits for a person."""

    TRANSITIONS = {
        "open": {"approved", "rejected", "answered", "expired", "cancelled"},
        # A worker reopens a review whose state edit or answer the graph cannot take.
        "approved": {"open"},
        "rejected": {"open"},
        "answered": {"open"},
    }

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.PROTECT, related_name="reviews", db_index=False)
    action = models.ForeignKey(Action, models.PROTECT, null=True, related_name="reviews")
    # Names the pause within its run, so that meeting it again opens nothing new.
    key = models.CharField(max_length=200)
    kind = models.CharField(max_length=16, choices=ReviewKind)
    status = models.CharField(max_length=10, choices=ReviewStatus, default=ReviewStatus.OPEN)
    version = models.PositiveIntegerField(default=1)

    # What is asked.
    agent = models.CharField(max_length=150)
    tool = models.CharField(max_length=150, blank=True)
    title = AnyTextField()
    prompt = AnyTextField(blank=True)
    keywords = AnyTextField(blank=True)
    gist = ExactJSONField(null=True, help_text="What its row shows of its arguments or state.")
    payload = ExactJSONField(null=True)
    verdicts = ExactJSONField(default=list)
    schema = ExactJSONField(null=True, help_text="What an edit or an answer must fit.")
    choices = ExactJSONField(null=True, help_text="The only answers allowed.")
    buttons = ExactJSONField(default=dict, help_text="Ready-made answers, by label.")
    raised_by_graph = models.BooleanField(default=False)
    rejection = models.CharField(max_length=14, choices=Rejection, blank=True)
    identity = EncryptedJSONField(null=True, help_text="By which a replayed node finds it again.")
    earlier = ExactJSONField(null=True, help_text="What its step asked before, and has left out.")
    node = AnyTextField(blank=True, help_text="The node that asks.")
    code = AnyTextField(blank=True, help_text="The lines that ask.")
    expected = ExactJSONField(null=True, help_text="The answers that those lines understand.")
    pending = ExactJSONField(null=True, help_text="What a breakpoint's state says is about to be.")

    # Why, and of whom.
    tier = models.CharField(max_length=5)
    score = models.DecimalField(max_digits=3, decimal_places=2, null=True)
    reasons = ExactJSONField(default=list)
    independent = models.BooleanField(default=False, help_text="The requester cannot approve.")
    needs_confirmation = models.BooleanField(default=False)
    requester_answers = models.BooleanField(default=False)
    assignee = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    claim_expires_at = models.DateTimeField(null=True)
    escalated_to = models.ForeignKey(
        Group, models.PROTECT, null=True, related_name="+", db_index=False
    )

    # The graph's state. `step` is set on closing: an open review shows the latest one.
    checkpoint = models.CharField(max_length=64, blank=True)
    step = models.PositiveIntegerField(null=True)
    in_subgraph = models.BooleanField(default=False)
    subgraph_state = ExactJSONField(null=True)
    state_edit = ExactJSONField(null=True)
    state_edit_checked = models.BooleanField(default=False, help_text="A worker has tried it.")
    state_on_verdict = ExactJSONField(null=True, help_text="From the policy, for a breakpoint.")

    # How it ended.
    answer = ExactJSONField(null=True)
    reason = AnyTextField(blank=True)
    problem = AnyTextField(blank=True, help_text="Why a worker reopened it.")

    created_at = models.DateTimeField(default=timezone.now)
    # The queue's order: the deadline, or the time of opening where there is none.
    urgent_at = models.DateTimeField()
    remind_at = models.DateTimeField(null=True)
    reminded_at = models.DateTimeField(null=True)
    escalate_at = models.DateTimeField(null=True)
    escalated_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    objects = ReviewQuerySet.as_manager()
    may_have_quorums = True  # locking a review finds out, which saves most of them two queries

    class Meta:
        ordering = ["created_at", "id"]
        indexes = [
            models.Index(fields=["urgent_at", "id"], condition=OPEN, name="review_queue"),
            models.Index(
                fields=["urgent_at", "id"],
                condition=OPEN & Q(kind=ReviewKind.SPOT_CHECK),
                name="review_spot_checks",
            ),
            models.Index(fields=["created_at", "id"], name="review_by_time"),
            models.Index(fields=["closed_at"], name="review_history"),
            models.Index(fields=["agent", "tool", "closed_at"], name="review_by_tool"),
            *(
                models.Index(
                    fields=[deadline],
                    condition=OPEN & Q(**{f"{deadline}__isnull": False}),
                    name=f"review_{deadline}",
                )
                for deadline in ("remind_at", "escalate_at", "expires_at", "claim_expires_at")
            ),
        ]
        constraints = [
            one_of("status", ReviewStatus, "review"),
            one_of("kind", ReviewKind, "review"),
            models.UniqueConstraint("run", "key", name="one_review_per_pause"),
            models.UniqueConstraint("action", condition=OPEN, name="one_open_review_per_action"),
            models.CheckConstraint(
                condition=(OPEN & Q(closed_at=None)) | (~OPEN & Q(closed_at__isnull=False)),
                name="closed_reviews_say_when",
            ),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("review", args=[self.pk])

    @property
    def rules(self) -> Rules:
        return RULES[self.kind]

    @property
    def is_open(self) -> bool:
        return self.status == ReviewStatus.OPEN

    @property
    def expected_answer(self) -> ExpectedAnswer | None:
        return ExpectedAnswer.from_json(self.expected) if self.expected else None

    def problem_with(self, answer: Any) -> dict[str, str]:
        """Why the agent would not read this answer as it is meant, by place. Empty if it would."""
        if self.choices is not None:
            if any(same(answer, choice) for choice in self.choices):
                return {}
            return {"answer": f"Choose one of {one_line(self.choices, 300)}."}
        answer, schema, expected = self.run.secrets.reveal([answer, self.schema, self.expected])
        if schema:
            return dict(self.run.secrets.blank(schema_errors(schema, answer, "answer")))
        problem = expected and ExpectedAnswer.from_json(expected).problem_with(answer)
        return {"answer": self.run.secrets.blank(problem)} if problem else {}

    @property
    def is_plain_question(self) -> bool:
        """A graph's own `interrupt()` that offers neither choices nor a form."""
        is_bare = self.choices is None and self.schema is None
        return self.kind == ReviewKind.QUESTION and self.raised_by_graph and is_bare

    def may_take_for_a_yes(self, answer: Any) -> bool:
        """`if interrupt(...)` takes the text "No" for a yes, and this graph may be that one."""
        is_unread = self.is_plain_question or bool(self.choices and self.run.attached)
        is_an_admins = self.choices is None and answer in self.buttons.values()
        return may_be_a_no(answer) and is_unread and not (self.expected or is_an_admins)

    @property
    def left_out(self) -> "list[Action | Review]":
        """The earlier calls or questions, the likeliest to be this one first."""
        ids = self.earlier["ids"] if self.earlier else []
        rows: Any = self.run.actions if self.action_id else self.run.reviews
        found = rows.in_bulk(ids) if ids else {}
        return [found[pk] for pk in map(uuid.UUID, ids) if pk in found]

    @property
    def opinion(self) -> Opinion | None:
        is_of_the_call = self.kind in (ReviewKind.APPROVAL, ReviewKind.SPOT_CHECK)
        return getattr(self.action, "opinion", None) if is_of_the_call else None

    @property
    def is_merged(self) -> bool:
        """A person has said that it is the same as an earlier one, which stands in its place."""
        return bool(self.earlier and self.earlier.get("confirmed"))

    @property
    def is_spot_check(self) -> bool:
        return self.kind == ReviewKind.SPOT_CHECK

    @property
    def outcome(self) -> str:
        if self.is_spot_check and self.status in _FINDINGS:
            return _FINDINGS[self.status]
        if self.is_merged:
            return "Same as before"
        edited = self.status == ReviewStatus.APPROVED and any(
            decision.verdict == "edit" for decision in self.decisions.all()
        )
        return "Approved with edits" if edited else self.get_status_display()

    @property
    def is_overdue(self) -> bool:
        return self.is_open and self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def args(self) -> Any:
        return self.rules.args(self)

    @property
    def claimed_by(self) -> User | None:
        current = self.claim_expires_at is not None and self.claim_expires_at > timezone.now()
        return self.assignee if current and self.is_open else None

    @property
    def approvers(self) -> list[User]:
        """Who has approved this version."""
        return [
            decision.user
            for decision in self.decisions.all()
            if (decision.version, decision.verdict) == (self.version, "approve")
            and not decision.withdrawn_at
        ]

    @property
    def deciders(self) -> list[User]:
        standing = (decision for decision in self.decisions.all() if not decision.withdrawn_at)
        return list(dict.fromkeys(decision.user for decision in standing))

    @property
    def approvals_needed(self) -> int:
        return max((quorum.count for quorum in self.quorums.all()), default=1)

    @property
    def groups(self) -> list[Group]:
        quorums = self.quorums.all() if self.may_have_quorums else ()
        return [quorum.group for quorum in quorums if quorum.group]

    @property
    def rejection_cancels_run(self) -> bool:
        return self.rules.rejection_cancels_run(self)

    @property
    def is_quick_to_decide(self) -> bool:
        """Whether a queue row shows enough to decide on."""
        return (
            self.kind == ReviewKind.APPROVAL
            and self.tier == "quick"
            and not (self.raised_by_graph or self.state_edit or self.problem or self.earlier)
        )


class Quorum(models.Model):
    """A demand for approvers. A review with none takes any one reviewer."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="quorums")
    group = models.ForeignKey(Group, models.PROTECT, null=True, related_name="+")
    count = models.PositiveSmallIntegerField()

    def __str__(self) -> str:
        return str(Approvers(self.count, self.group.name if self.group else None))
