"""Check a reviewer's edit of the graph's state, as far as can be done without the graph."""

from typing import Any

from approvals.core.errors import Invalid
from approvals.core.reviews.typed_values import check_storable, with_references
from approvals.core.runs.steps import state_at
from approvals.models import Agent, Review
from approvals.values.changes import same
from approvals.values.conversation import unanswered_calls
from approvals.values.schemas import schema_errors


def why_state_is_fixed(review: Review) -> str | None:
    """None if the state can be edited at this review."""
    if review.rules.why_state_is_fixed:
        return review.rules.why_state_is_fixed
    if review.run.elsewhere or review.run.attached:
        return "This agent runs elsewhere, and keeps its own state."
    if review.in_subgraph:
        return "The run is paused inside a subgraph or a task, whose state cannot be edited."
    schema = state_schema_of(review)
    if not (schema.get("properties") or schema.get("additionalProperties")):
        return "This agent has no state keys to edit."
    siblings = review.run.reviews.filter(checkpoint=review.checkpoint).exclude(pk=review.pk)
    if siblings.filter(state_edit__isnull=False).exists():
        return "The state has already been edited at this step, and a step takes only one edit."
    return None


def editable_schema(review: Review) -> dict[str, Any]:
    """The state's schema, without the keys that cannot be edited at this step."""
    schema, unmerged = state_schema_of(review), _unmerged_keys(review)
    undeclared = state_at(review.run) if schema.get("additionalProperties") else {}
    parts = {key: {} for key in undeclared} | schema.get("properties", {})
    keys = {key: part for key, part in parts.items() if key not in unmerged}
    return schema | {"properties": keys}


def state_has_key(review: Review, key: str) -> bool:
    schema = state_schema_of(review)
    takes_any = schema.get("additionalProperties") or review.run.attached  # as far as is known
    return bool(takes_any) or key in schema.get("properties", {})


def checked_state_edit(review: Review, submitted: dict[str, Any]) -> dict[str, Any] | None:
    """The keys that differ from the graph's state."""
    current = state_at(review.run)
    current = current if isinstance(current, dict) else {}
    shown = current | (review.state_edit or {})
    edit = dict(review.state_edit or {})
    for key, value in submitted.items():
        stored = {key: shown.get(key)}
        edit |= with_references(review, "state", {key: value}, stored, state_schema_of(review))
    edit = {k: v for k, v in edit.items() if k not in current or not same(v, current[k])}
    if not edit:
        return None
    if reason := why_state_is_fixed(review):
        raise Invalid({"state": reason})
    real = review.run.reveal(edit)
    check_storable(real, "state", unless_in=review.run.reveal(current))
    schema = {"additionalProperties": False} | state_schema_of(review)
    errors = review.run.secrets.blank(schema_errors(schema, real, "state"))
    for key in edit.keys() & set(_unmerged_keys(review)):
        errors[f"state.{key}"] = "A parallel branch has just written this, so it cannot be edited."
    for key, value in edit.items():
        if not same(unanswered_calls(value), unanswered_calls(current.get(key))):
            errors[f"state.{key}"] = (
                "A state edit cannot add, change or remove a waiting tool call. "
                "Edit its arguments instead."
            )
    if errors:
        raise Invalid(errors)
    return edit


def state_schema_of(review: Review) -> dict[str, Any]:
    schemas = Agent.objects.filter(name=review.agent).values_list("state_schema", flat=True)
    return schemas.first() or {}


def _unmerged_keys(review: Review) -> list[str]:
    return review.run.steps.values_list("unmerged_keys", flat=True).last() or []
