"""What a model is told when a person has had a say in its tool call."""

from collections.abc import Iterable

from approvals.models import Action, Review, ReviewKind
from approvals.values.changes import changes
from approvals.values.secrets import has_reference
from approvals.values.text import one_line


def reviewers_note(action: Action, reviews: Iterable[Review]) -> str:
    """What a reviewer changed or advised, with references for secrets."""
    if action.approved_at is None:
        return ""
    edits = [
        f"{change.place}, which holds a secret,"
        if has_reference([change.old, change.new])
        else f"{change.place} from {one_line(change.old, 200)} to {one_line(change.new, 2_000)}"
        for change in changes(action.proposed_args, action.args)
    ]
    notes = [f"A reviewer changed {'; '.join(edits)} before this ran."] if edits else []
    approvals = (r for r in reviews if (r.kind, r.status) == (ReviewKind.APPROVAL, "approved"))
    notes += [f"The reviewer adds: {review.reason}" for review in approvals if review.reason]
    return " ".join(notes)
