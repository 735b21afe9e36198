"""What an edit would change, before it is made."""

from dataclasses import dataclass

from approvals.core.reviews.edits import plan_edit
from approvals.core.runs.steps import state_at
from approvals.models import Action, Review
from approvals.policy.assessment import Assessment
from approvals.values.diffs import Diff, compare
from approvals.views.forms.decision import DecisionForm


@dataclass(frozen=True)
class Preview:
    args: Diff
    state: Diff | None
    assessment: Assessment | None
    new_cost: str | None  # None if it stays the same
    raises_tier: bool
    approvals_needed: int


def preview_of(review: Review, form: DecisionForm) -> Preview | None:
    """None if the form changes nothing. Raises Invalid where deciding would."""
    edit = plan_edit(review, *form.edits())
    if edit is None:
        return None
    state, assessment = None, edit.assessment
    if edit.state != review.state_edit:
        current = state_at(review.run)
        before, after = current | (review.state_edit or {}), current | (edit.state or {})
        state = compare(before, after)
    demands = [demand.count for demand in assessment.approvers] if assessment else None
    return Preview(
        args=compare(review.args, edit.args),
        state=state,
        assessment=assessment,
        new_cost=_new_cost(review.action, assessment) if review.action and assessment else None,
        raises_tier=edit.raises_tier_of(review),
        approvals_needed=review.approvals_needed if demands is None else max(demands, default=1),
    )


def _new_cost(action: Action, assessment: Assessment) -> str | None:
    facts = assessment.facts
    if not (facts.amount or action.amount):
        return None
    cost = "Not stated" if facts.amount is None else facts.shown_cost
    return None if cost == action.shown_cost else cost
