"""Equal calls from two places, of which one may be the other over again.

A retried node starts its subgraphs and tasks afresh, so their calls come from new places. After a
pause it is back at its first attempt, and at the old ones. Call with the run locked.
"""

from typing import Any

from django.utils import timezone

from approvals.models import Action, ActionStatus, ReviewStatus, Run
from approvals.models.actions import NOT_STARTED
from approvals.services import audit
from approvals.services.reviews.lifecycle import close_review
from approvals.values.changes import same

_NOT_NEEDED = "Its step went on with the result of an earlier, equal call."


def equal_calls(run: Run, checkpoint: str, tool: str, args: Any, **filters: Any) -> list[Action]:
    made = run.actions.filter(checkpoint=checkpoint, tool=tool, **filters)
    return [action for action in made if same(action.proposed_args, args)]


def still_waits(action: Action) -> bool:
    """It was proposed on a retry, and the graph may never come that way again."""
    return action.follows_an_error and action.status in NOT_STARTED and not action.attempts


def withdraw_if_needless(run: Run, action: Action) -> bool:
    """For an action that the graph has gone past."""
    call = action.checkpoint, action.tool, action.proposed_args
    if not (still_waits(action) and equal_calls(run, *call, attempts__gt=0)):
        return False
    for review in action.reviews.open():
        close_review(review, ReviewStatus.CANCELLED, audit.SYSTEM, _NOT_NEEDED)
    action.move_to(ActionStatus.CANCELLED, reason=_NOT_NEEDED, held=False, ended_at=timezone.now())
    audit.record("action.cancelled", action)
    return True
