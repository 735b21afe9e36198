"""Stored actions as lines of the history format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import groupby
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.core.runs.steps import state_before
from approvals.insights.backtest.history import Line
from approvals.models import (
    Action,
    ActionStatus,
    Decision,
    Incident,
    Opinion,
    Review,
    ReviewKind,
    Run,
    Step,
)
from approvals.models.actions import REFUSED
from approvals.policy.trust import TrackRecord
from approvals.policy.vocabulary import STORED
from approvals.values.changes import apply_patch, same
from approvals.values.conversation import conversation_in
from approvals.values.text import counted

BATCH = 500

Fields = dict[str, Any]


def replayable() -> QuerySet[Action]:
    """A pruned action has lost its arguments, so no policy can be tried on it."""
    return Action.objects.filter(run__pruned_at=None)


def note_on_pruned() -> str:
    pruned = Action.objects.filter(run__pruned_at__isnull=False).count()
    return f"Left out: {counted(pruned, 'action')} whose content was removed." if pruned else ""


def with_findings(actions: QuerySet[Action]) -> QuerySet[Any]:
    """Adds `is_wrong` and `is_judged`, which agree with the lines' verdicts and incidents."""
    checks = Review.objects.filter(action=OuterRef("pk"), kind=ReviewKind.SPOT_CHECK)
    found = actions.annotate(
        has_incident=Exists(Incident.objects.upheld().filter(action=OuterRef("pk"))),
        found_right=Exists(checks.filter(status="approved")),
        found_wrong=Exists(checks.filter(status="rejected")),
    )
    wrong = Q(status=ActionStatus.REJECTED) | Q(has_incident=True)
    judged = wrong | Q(approved_at__isnull=False) | Q(found_right=True)
    return found.alias(is_wrong=wrong, is_judged=judged)


def stored_lines(
    actions: QuerySet[Action], *, context: bool, real_args: bool = False
) -> Iterator[Line]:
    history = stored_history(actions, context=context, real_args=real_args)
    return (Line.model_validate(fields, context=STORED) for fields in history)


def stored_history(
    actions: QuerySet[Action], *, context: bool, real_args: bool = False
) -> Iterator[Fields]:
    """Oldest first. `context` adds messages and results, which are most of the work."""
    unread = ["replay", "run__input", "run__traceback", *([] if context else ["result"])]
    ordered = (
        with_findings(actions)
        .select_related("run", "account")
        .defer(*unread)
        .order_by("created_at", "id")
    )
    batch = list(ordered[:BATCH])
    while batch:
        reviewing = _reviewing(batch)
        said = _said_before(batch) if context else {}
        for action in batch:
            fields = _fields(action, reviewing[action.pk])
            if context:
                fields |= said.get(action.pk, {}) | {"result": _result_of(action)}
            if real_args:  # which rules must see
                fields |= {key: action.run.reveal(fields[key]) for key in ("args", "edited_args")}
            yield fields
        last = batch[-1]
        rest = ordered.filter(created_at__gte=last.created_at)
        batch = list(rest.exclude(created_at=last.created_at, id__lte=last.pk)[:BATCH])


def _result_of(action: Action) -> Any:
    return f"Error: {action.reason}" if action.status == ActionStatus.FAILED else action.result


def _talk_in(state: Any) -> list[tuple[str, str]]:
    messages = conversation_in(state)
    return [(m.role, m.text) for m in messages if m.role in ("user", "assistant") and m.text]


def _as_messages(talk: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"role": role, "content": text} for role, text in talk]


def model_in(state: Any) -> str:
    """The language model that spoke last, where its message says."""
    messages = state.get("messages") if isinstance(state, dict) else None
    for message in reversed(messages if isinstance(messages, list) else []):
        about = message.get("response_metadata") if isinstance(message, dict) else None
        if isinstance(about, dict) and isinstance(name := about.get("model_name"), str):
            return name
    return ""


def _fields(action: Any, reviewing: Fields) -> Fields:
    # Dismissing a spot check's incident withdraws the finding.
    rejected = action.status == ActionStatus.REJECTED or (
        action.found_wrong and action.has_incident
    )
    approved = action.approved_at or action.found_right
    refused = action.status in REFUSED and not action.attempts
    is_its_word = action.run.elsewhere and not action.run.gateway
    circumstances = {
        "account": str(action.account_id),
        **(action.trust_snapshot or _standing_as_assessed(action)),
        "outside_account": action.account.username if is_its_word else None,
        "learned_risk": action.learned_risk,
        "second_opinions": reviewing.get("second_opinions"),
        "was_read": "second_opinions" in reviewing or None,
        "always_reviewed": reviewing.get("always_reviewed"),
        "edited_at": reviewing.get("edited_at"),
        "approved_at": action.approved_at,
        "refused_at": (action.ended_at or action.created_at) if refused else None,
    }
    return {
        "id": str(action.pk),
        "run": str(action.run_id),
        "agent": action.agent,
        "tool": action.tool.strip() or "?",
        "args": action.proposed_args,
        "on_behalf_of": action.on_behalf_of or None,
        "at": action.created_at,
        "session": action.session,
        "facts": action.declared,
        "policy_version": action.policy_version_id,
        "tier": action.tier,
        "edited_args": action.args if "edited_at" in reviewing or action.was_edited else None,
        "verdict": "rejected" if rejected else "approved" if approved else None,
        "reason": reviewing.get("reason") or (action.reason if refused else None),
        "incident": action.has_incident,
        "rating": action.run.rating,
        "replay": {name: value for name, value in circumstances.items() if value is not None},
    }


def _standing_as_assessed(action: Action) -> Fields:
    level = action.assessed["context"]["autonomy"]
    return {"track_record": asdict(TrackRecord(pinned=level))} if level else {}


def _reviewing(batch: Sequence[Action]) -> defaultdict[UUID, Fields]:
    found: defaultdict[UUID, Fields] = defaultdict(dict)
    kinds = (ReviewKind.APPROVAL, ReviewKind.SPOT_CHECK)
    reviews = Review.objects.filter(action__in=batch, kind__in=kinds)
    for pk, by_graph, reason in reviews.values_list("action_id", "raised_by_graph", "reason"):
        found[pk] = {"always_reviewed": by_graph or None, "reason": reason}
    opinions = Opinion.objects.filter(action__in=batch, p_wrong__isnull=False)
    for pk, reader, p_wrong in opinions.values_list("action", "reader", "p_wrong"):
        found[pk]["second_opinions"] = {reader: p_wrong}
    edits = Decision.objects.filter(review__action__in=batch, verdict="edit")
    for pk, at, old, new in edits.values_list("review__action", "created_at", "before", "after"):
        if not same(old["args"], new["args"]):
            found[pk]["edited_at"] = at
    return found


def _said_before(batch: Sequence[Action]) -> dict[UUID, Fields]:
    """For each action, its model and what was said since the run's previous one."""
    runs = {action.run_id for action in batch}
    calls = Action.objects.filter(run__in=runs, created_at__lte=batch[-1].created_at)
    times = defaultdict(list)
    for run, pk, at in calls.order_by("created_at", "id").values_list("run", "pk", "created_at"):
        times[run].append((pk, at))
    steps = Step.objects.filter(run__in=runs).order_by("run_id", "number")
    follow_ups = Run.objects.filter(continues=True).only("thread", "continues").in_bulk(runs)
    found: dict[UUID, Fields] = {}
    rows = steps.values_list("run", "created_at", "patch").iterator()
    for run, of_run in groupby(rows, key=lambda row: row[0]):
        heard: Counter[tuple[str, str]] = Counter()
        before = state_before(follow_ups[run]) if run in follow_ups else {}
        for pk, state in _states_at(times[run], of_run, before):
            talk = _talk_in(state)
            new = _as_messages(_unheard(talk, heard))
            found[pk], heard = {"model": model_in(state) or None, "messages": new}, Counter(talk)
    return found


def _states_at(
    calls: list[tuple[UUID, datetime]], steps: Iterator[tuple[UUID, datetime, Any]], state: Any
) -> Iterator[tuple[UUID, Any]]:
    step = next(steps, None)
    for pk, at in calls:
        while step and step[1] <= at:
            state, step = apply_patch(state, step[2]), next(steps, None)
        yield pk, state


def _unheard(
    talk: list[tuple[str, str]], heard: Counter[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Not by position, since a graph may trim its conversation."""
    for message in talk:
        heard[message] -= 1
        if heard[message] < 0:
            yield message
