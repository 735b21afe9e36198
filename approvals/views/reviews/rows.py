"""How a review reads wherever it is listed: what it is about, and how it ended."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from approvals.models import Action, ActionStatus, Review, ReviewKind, ReviewStatus, Tool
from approvals.values.gists import Values, values_in
from approvals.values.schemas import Schema
from approvals.values.wording import labelled

# What became of an approved action, unless it simply ran: the words, and the chip's colour.
AFTER_APPROVAL: dict[str, tuple[str, str]] = {
    ActionStatus.APPROVED: ("and not run yet", "accent"),
    ActionStatus.EXECUTING: ("and running", "accent"),
    ActionStatus.PENDING: ("but back in review", "warning"),
    ActionStatus.UNKNOWN: ("but outcome unknown", "warning"),
    ActionStatus.FAILED: ("but failed", "error"),
    ActionStatus.DENIED: ("but denied by the policy", "error"),
    ActionStatus.CANCELLED: ("but cancelled", "warning"),
    ActionStatus.REJECTED: ("but later rejected", "error"),
    ActionStatus.EXPIRED: ("but later expired", "warning"),
    ActionStatus.ANSWERED: ("but later answered instead", "warning"),
}


@dataclass(frozen=True)
class Ending:
    words: str
    tone: str
    cause: str = ""  # why an approved action did not succeed


def ending_of(review: Review) -> Ending:
    action = review.action
    was_let_run = review.status == ReviewStatus.APPROVED and review.rules.lets_a_call_run
    if not (action and was_let_run and action.status in AFTER_APPROVAL):
        return Ending(review.outcome, review.status)
    if action.held:
        return Ending(f"{review.outcome} but held by the kill switch", "warning")
    words, tone = AFTER_APPROVAL[action.status]
    return Ending(f"{review.outcome} {words}", tone, action.reason)


def arguments_of(item: Review | Action) -> dict[str, Any]:
    """A call's arguments under the tool's labels, with the cost as money."""
    if isinstance(item, Action):
        return _arguments(item, {})
    schema = item.schema if item.kind == ReviewKind.APPROVAL else None
    return _arguments(item.action, schema or {}) if item.action else {}


def arguments_on_page(review: Review) -> dict[str, Any]:
    """Only an approval stores its tool's schema. A page can afford to look it up for the rest."""
    if review.action is None or review.kind == ReviewKind.APPROVAL:
        return arguments_of(review)
    tool = Tool.objects.filter(agent=review.agent, name=review.tool).first()
    return _arguments(review.action, tool.schema if tool else {})


def _arguments(
    action: Action, schema: Schema, args: dict[str, Any] | None = None
) -> dict[str, Any]:
    args = dict(action.args if args is None else args)
    for name, value in args.items():
        is_the_cost = (action.declared or {}).get("cost") == f"args.{name}"
        if is_the_cost and type(value) in (int, float) and Decimal(str(value)) == action.amount:
            args[name] = str(action.money)
    return labelled(args, schema)


def subject_of(review: Review) -> dict[str, Any]:
    """What its title leaves out: the arguments, the paused state, or what the run was asked."""
    stored = values_in(review.gist) if review.gist else Values()
    if not review.action:
        return stored or ({"Request": review.run.shown_title} if review.run.title else {})
    schema = review.schema if review.kind == ReviewKind.APPROVAL else None
    shown = Values(_arguments(review.action, schema or {}, stored))
    shown.left_out = stored.left_out
    return shown
