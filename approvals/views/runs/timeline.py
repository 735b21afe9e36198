"""A run's story: its steps, actions and decisions in the order they happened."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Prefetch, Q, QuerySet

from approvals.core.runs.leases import LEFT_OUT
from approvals.models import Action, ActionStatus, AuditEvent, Review, Run, Step
from approvals.values.text import counted

LATEST_ENTRIES = 150

# Events that no step, action, review or decision already tells.
_EVENTS = {
    "run.started": "{actor} started the run",
    "run.found": "It was found paused on the agent's own server",
    "run.sent": "The agent's own server got {what}",
    "run.moved_on": "It went on over there, without a decision from here",
    "run.completed": "The run completed",
    "run.failed": "The run failed",
    "run.cancelled": "The run was cancelled",
    "run.retried": "{actor} retried the run",
    "run.recovered": "A worker took over from one that had stopped",
    "run.options_set": "{actor} changed the run's options from a terminal",
    "run.rated": "{actor} rated the run",
    "action.held": "The kill switch held an action",
    "action.freed": "The kill switch let the action go",
    "action.paused": "A tool paused part-way",
    "action.retried": "An action was tried again, with the same idempotency key",
    "review.expired": "The review expired",
    "review.escalated": "The review was escalated",
    "review.extended": "{actor} extended the deadline",
    "review.reopened": "The review was opened again",
    "decision.lapsed": "An approval lapsed, since its giver may no longer decide",
    "decision.withdrawn": "{actor} withdrew their approval",
}


@dataclass(frozen=True)
class Entry:
    at: datetime
    kind: str  # names the partial that draws it
    item: Any
    detail: Any = None


@dataclass(frozen=True)
class Timeline:
    entries: list[Entry]
    earlier: int


@dataclass(frozen=True)
class NumberedStep:
    step: Step
    position: int  # as the pages count it, from the input at 0


def numbered(steps: QuerySet[Step]) -> list[NumberedStep]:
    """A worker also stores a step when it only pauses. Those are left out, and leave no gap."""
    worth_showing = steps.filter(Q(number=0) | ~Q(nodes=[], patch=[]))
    return [NumberedStep(step, position) for position, step in enumerate(worth_showing)]


def timeline_of(run: Run, *, in_full: bool) -> Timeline:
    reviews = run.reviews.prefetch_related("decisions__user")
    decisions = [decision for review in reviews for decision in review.decisions.all()]
    statuses = Prefetch("reviews", Review.objects.only("action", "status"))
    actions = list(run.actions.defer("replay").select_related("opinion").prefetch_related(statuses))
    steps = numbered(run.steps.all())
    spot_checks = {review.pk for review in reviews if review.is_spot_check}
    entries = [
        *(Entry(each.step.created_at, "step", each, _change(each.step)) for each in steps),
        *(Entry(_when(action), "action", action) for action in actions if _has_own_entry(action)),
        *(Entry(review.created_at, "review", review) for review in reviews),
        *(Entry(d.created_at, "decision", d, d.edit) for d in decisions),
        *(
            Entry(event.at, "event", event, _told(event, spot_checks))
            for event in run.events.filter(kind__in=_EVENTS)
        ),
    ]
    entries.sort(key=lambda entry: entry.at)
    earlier = 0 if in_full else max(0, len(entries) - LATEST_ENTRIES)
    return Timeline(entries[earlier:], earlier)


def _has_own_entry(action: Action) -> bool:
    """One that waited and never ran is told by its review, unless the graph went on without it."""
    is_untold = action.status == ActionStatus.DENIED or action.reason == LEFT_OUT
    is_untold |= action.status == ActionStatus.PENDING and not action.reviews.all()
    return bool(action.attempts) or action.tier == "auto" or is_untold


def _when(action: Action) -> datetime:
    return action.ended_at or action.approved_at or action.created_at


def _told(event: AuditEvent, spot_checks: set[UUID]) -> str:
    if event.kind == "review.expired" and event.review_id in spot_checks:
        return "The spot check lapsed"
    return _EVENTS[event.kind].format(actor=event.actor, what=event.data.get("what"))


def _change(step: Step) -> str:
    """Such as `added 1 message and changed budget, wishes`."""
    paths = [(entry["path"], entry["kind"]) for entry in step.patch if entry["path"]]
    added = [p for p, kind in paths if (p[0], len(p), kind) == ("messages", 2, "added")]
    keys = dict.fromkeys(str(path[0]) for path, _ in paths if path not in added)
    parts = [f"added {counted(len(added), 'message')}"] if added else []
    return " and ".join(parts + [f"changed {', '.join(keys)}"] * bool(keys))
