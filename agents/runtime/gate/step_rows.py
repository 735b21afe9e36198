"""What a step had stored when its node was woken, read once so that a replay costs no query.

A row that has ended cannot change during the turn. One that waits may be decided meanwhile, but
that marks the run as woken, and it gets another turn.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet

from approvals.core.locks import LockedRun
from approvals.core.runs.leases import Turn
from approvals.models import Action, ActionStatus, Recording, Review
from approvals.models.actions import REFUSED
from approvals.sql.compiled import compiled_once

_NEEDS_NO_WRITE = (ActionStatus.PENDING, ActionStatus.SUCCEEDED, ActionStatus.ANSWERED, *REFUSED)


@dataclass
class StepRows:
    actions: dict[str, Action] = field(default_factory=dict)
    reviews: dict[str, Review] = field(default_factory=dict)
    recordings: list[Recording] = field(default_factory=list)
    reviews_of: defaultdict[UUID | None, list[Review]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @classmethod
    def read(cls, turn: Turn, checkpoint: str) -> "StepRows":
        step, rows = (turn.run.pk, checkpoint), cls()
        actions, reviews = _actions_at(*step), _reviews_at(*step)
        found: list[Any] = [*actions, *reviews]
        for row in found:
            row.run = turn.run
        turn.note_secret_count(max((row.secret_count for row in found), default=0))
        rows.actions = {str(action.pk): action for action in actions}
        for review in reviews:
            rows.reviews[str(review.pk)] = review
            rows.reviews_of[review.action_id].append(review)
        if turn.found.recordings:
            rows.recordings = list(turn.run.recordings.filter(checkpoint=checkpoint))
        return rows

    def unchanged_action(self, id: str) -> Action | None:
        """If it has ended, or waits for a person."""
        action = self.actions.get(id)
        return action if action and action.status in _NEEDS_NO_WRITE else None

    def take_approved(self, id: str, run: LockedRun) -> Action | None:
        """Once, if nothing has happened to the run or to this action since it was read."""
        action = self.actions.get(id)
        if run.woken or not action or action.status != ActionStatus.APPROVED:
            return None
        # The sweep may change one that is held, and the tool around it one that is inside another.
        is_plain = (
            not (action.attempts or action.held) and len(action.identity.get("path", ())) == 1
        )
        return self.actions.pop(id) if is_plain else None

    def unchanged_question(self, id: str) -> Review | None:
        """If the graph has had its answer, or it waits for one."""
        review = self.reviews.get(id)
        is_unchanged = review and (review.is_open or review.identity.get("delivered"))
        return review if is_unchanged else None


# A decision may have added a secret that its row refers to.
_SECRET_COUNT = {"secret_count": F("run__secret_count")}


@compiled_once
def _actions_at(run_id: UUID, checkpoint: str) -> QuerySet[Action]:
    actions = Action.objects.filter(run=run_id, checkpoint=checkpoint).annotate(**_SECRET_COUNT)
    return actions.defer("declared", "trust_snapshot", "learned_reasons", "code")


@compiled_once
def _reviews_at(run_id: UUID, checkpoint: str) -> QuerySet[Review]:
    here = Q(checkpoint=checkpoint) | Q(action__checkpoint=checkpoint)
    reviews = Review.objects.filter(here, run=run_id).annotate(**_SECRET_COUNT)
    asked = ("identity", "earlier", "payload", "choices", "raised_by_graph", "node", "expected")
    decided = ("status", "reason", "answer", "rejection", "state_edit", "state_edit_checked")
    return reviews.only("run", "action", "kind", "checkpoint", *asked, *decided)
