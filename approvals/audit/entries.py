"""Put audit events together with what is known of their runs, actions and reviews."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db.models import Prefetch, Q, prefetch_related_objects

from approvals.models import (
    Action,
    AuditEvent,
    Decision,
    Review,
    ReviewKind,
    ReviewStatus,
    Run,
    Verdict,
)
from approvals.models.reviews import FINDING_EVENTS
from approvals.policy import evaluator
from approvals.values.money import Money

# How 0.1 sealed a spot check's finding, as if something had been approved or rejected.
OLD_FINDING_KINDS = ("decision.made", "review.approved", "review.rejected")
WITHDRAWN, SUPERSEDED = "withdrawn", "superseded"
_PROPOSALS, _EDIT = ("action.proposed", "action.denied"), "review.edited"


@dataclass
class ActionRecord:
    """What was proposed, what it became, and who approved that."""

    action: Action
    reviews: list[Review] = field(default_factory=list)
    proposal: AuditEvent | None = None
    edits: list[AuditEvent] = field(default_factory=list)

    @cached_property
    def proposed_money(self) -> Money | None:
        action = self.action
        if self.proposal and (sealed := _money_in(self.proposal)):
            return sealed
        if not action.was_edited:
            return action.money
        if action.run.pruned_at:
            return None
        # 0.1 sealed no amount, and knew only dollars. A cost that cannot be worked out reads as 0.
        call = replace(action.call, args=action.run.reveal(action.proposed_args))
        cost = evaluator.read(action.policy_version.policy, call).facts.cost
        return Money(cost, "USD") if cost else None

    def money_at(self, event: AuditEvent) -> Money | None:
        past = [edit for edit in self.edits if edit.pk <= event.pk]
        if not past:
            return self.proposed_money
        return self.action.money if past == self.edits else _money_in(past[-1])

    @property
    def approvers(self) -> list[str]:
        """Of the action as it stands. Nobody, unless their approvals were enough."""
        approvals = [review for review in self.reviews if review.kind == ReviewKind.APPROVAL]
        if not approvals or approvals[-1].status != ReviewStatus.APPROVED:
            return []
        return [user.username for user in approvals[-1].approvers]

    @property
    def needed_nobody(self) -> bool:
        asked = {review.kind for review in self.reviews} & {"approval", "handover"}
        return self.action.tier == "auto" and not asked

    @property
    def ran_alone(self) -> bool:
        return self.needed_nobody and self.action.attempts > 0

    @property
    def was_called_back(self) -> bool:
        """It was to run alone, and then a policy, its age or a revoked grant sent it to review."""
        was_passed = self.proposal is not None and self.proposal.data.get("tier") == "auto"
        return was_passed and self.action.tier != "auto"

    @property
    def granted_by(self) -> str:
        """Whose grant let it through. They never saw this action, so they are no approver."""
        grant = self.action.grant
        return grant.given_by.username if grant else ""


@dataclass(frozen=True)
class Entry:
    event: AuditEvent
    record: ActionRecord | None
    review: Review | None

    @property
    def kind(self) -> str:
        """As it would be sealed today."""
        kind, review = self.event.kind, self.review
        if not (review and review.is_spot_check and kind in OLD_FINDING_KINDS):
            return kind
        was_right = kind == "review.approved" or self.event.data.get("verdict") == Verdict.APPROVE
        return FINDING_EVENTS["approved" if was_right else "rejected"]

    @property
    def data(self) -> dict[str, Any]:
        shown: dict[str, Any] = self.event.shown_data | self.event.text
        if self.kind == self.event.kind:
            return shown
        return {name: value for name, value in shown.items() if name != "verdict"}

    @property
    def finding(self) -> str:
        return self.kind.rpartition("_")[2] if self.kind in FINDING_EVENTS.values() else ""

    @property
    def verdict(self) -> str:
        """A person's say. A vote that has stopped counting says so instead."""
        if self.kind == _EDIT:
            return Verdict.EDIT.value
        if self.kind == "decision.withdrawn":
            return WITHDRAWN
        if self.kind != "decision.made":
            return ""
        own = [vote for vote in self._votes_so_far() if vote.user.username == self.event.actor]
        if own and own[-1].withdrawn_at:
            return WITHDRAWN
        return SUPERSEDED if self.is_of_earlier_version else str(self.event.data["verdict"])

    @property
    def is_of_earlier_version(self) -> bool:
        return self.review is not None and self.event.data.get("version") != self.review.version

    @property
    def approvers_then(self) -> list[str]:
        """For the event that closes a review as approved."""
        votes = (vote for vote in self._votes_so_far() if vote.verdict == Verdict.APPROVE)
        return [vote.user.username for vote in votes if _stood(vote, self.event.at)]

    @property
    def approvers(self) -> list[str]:
        if self.review and self.review.is_spot_check:
            return []
        if self.record:
            return self.record.approvers
        stands = self.kind == "review.approved" and not self.is_of_earlier_version
        return self.approvers_then if stands else []

    @property
    def on_behalf_of(self) -> str:
        run = self.event.run
        return run.shown_person if run else ""

    @property
    def is_simulated(self) -> bool:
        run = self.event.run
        return run.simulated if run else self.kind == "history.simulated"

    def _votes_so_far(self) -> list[Decision]:
        """On the version that the event is about."""
        decisions = self.review.decisions.all() if self.review else ()
        version, at = self.event.data.get("version"), self.event.at
        return [vote for vote in decisions if vote.version == version and vote.created_at <= at]


def entries_for(events: Sequence[AuditEvent]) -> list[Entry]:
    """In a fixed number of queries, and without the columns that can be megabytes."""
    runs = Run.objects.defer("input", "traceback", "error").in_bulk(_ids(events, "run_id"))
    actions = Action.objects.defer("replay", "result", "assessed", "identity", "code", "reason")
    actions = actions.select_related("account", "grant__given_by")
    actions = actions.prefetch_related("policy_version")
    records = {pk: ActionRecord(a) for pk, a in actions.in_bulk(_ids(events, "action_id")).items()}
    reviews = _reviews(_ids(events, "review_id"), records)
    reviews_of = defaultdict(list)
    for review in reviews.values():
        reviews_of[review.action_id].append(review)
    for pk, record in records.items():
        record.action.run, record.reviews = runs[record.action.run_id], reviews_of[pk]
    _add_amount_events(records, runs)
    prefetch_related_objects(events, "free_text")
    for event in events:
        event.run = runs[event.run_id] if event.run_id else None
    return [
        Entry(
            event,
            records[event.action_id] if event.action_id else None,
            reviews[event.review_id] if event.review_id else None,
        )
        for event in events
    ]


def _reviews(ids: set[UUID], actions: Iterable[UUID]) -> dict[UUID, Review]:
    votes = Decision.objects.exclude(verdict=Verdict.EDIT).select_related("user")
    found = Review.objects.filter(Q(pk__in=ids) | Q(action__in=list(actions)))
    found = found.only("kind", "status", "version", "action")
    found = found.prefetch_related(Prefetch("decisions", votes.defer("answer", "reason")))
    return {review.pk: review for review in found}


def _add_amount_events(records: dict[UUID, ActionRecord], runs: Iterable[UUID]) -> None:
    found = AuditEvent.objects.filter(run__in=list(runs), kind__in=[*_PROPOSALS, _EDIT])
    for event in found:
        if record := event.action_id and records.get(event.action_id):
            if event.kind == _EDIT:
                record.edits.append(event)
            else:
                record.proposal = record.proposal or event


def _ids(events: Iterable[AuditEvent], name: str) -> set[UUID]:
    return {pk for event in events if (pk := getattr(event, name))}


def _money_in(event: AuditEvent) -> Money | None:
    data = event.data
    return Money(Decimal(data["amount"]), data["currency"]) if "amount" in data else None


def _stood(vote: Decision, at: datetime) -> bool:
    return vote.withdrawn_at is None or vote.withdrawn_at > at
