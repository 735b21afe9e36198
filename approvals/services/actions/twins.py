"""Equal calls from two places, of which one may be the other over again.

A retried node starts its subgraphs and tasks afresh, so their calls come from new places. After a
pause it is back at its first attempt, and at the old ones. An approval never passes from one twin
to the other, since they may as well be two calls that only look alike. Call with the run locked.
"""

from typing import Any

from django.db.models import QuerySet

from approvals.models import Action, ReviewStatus
from approvals.models.actions import NOT_STARTED
from approvals.services import audit
from approvals.services.actions import execution
from approvals.services.reviews.lifecycle import close_review
from approvals.values.changes import same

_NOT_NEEDED = "Its step ran again, and went on with the outcome of an equal call."


def has_twin(among: QuerySet[Action], checkpoint: str, tool: str, args: Any) -> bool:
    made = among.filter(checkpoint=checkpoint, tool=tool).only("proposed_args")
    return any(same(action.proposed_args, args) for action in made)


def withdraw_if_needless(action: Action) -> bool:
    """For an action that the graph has gone past."""
    if not action.follows_an_error or action.status not in NOT_STARTED or action.attempts:
        return False
    settled = Action.objects.filter(run=action.run_id, ended_at__isnull=False)
    if not has_twin(settled, action.checkpoint, action.tool, action.proposed_args):
        return False
    for review in action.reviews.open():
        close_review(review, ReviewStatus.CANCELLED, audit.SYSTEM, _NOT_NEEDED)
    execution.cancel(action, audit.SYSTEM, _NOT_NEEDED)
    return True
