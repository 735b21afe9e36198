"""Hand a review back to people when their decision makes the next node raise."""

from django.db.models import Q
from langgraph.types import StateSnapshot

from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.stops.snapshots import checkpoint_of
from agents.sdk.stored_results import ResultNotKept
from agents.storage.observer import UnknownNode
from approvals.core.locks import review_in
from approvals.core.reviews.lifecycle import reopen
from approvals.models import ActionStatus, ReviewKind, ReviewStatus

_DECIDED = (ReviewStatus.APPROVED, ReviewStatus.REJECTED, ReviewStatus.ANSWERED)
_UNDONE = (ActionStatus.RELEASED, ActionStatus.REJECTED, ActionStatus.ANSWERED)


def ask_again(hosted: HostedGraph, error: Exception, before: StateSnapshot | None) -> bool:
    """False if no decision is to blame. `before` is needed only after a breakpoint."""
    asked = hosted.gate.reviews
    if hosted.gate.failures.behind(error) or isinstance(error, ResultNotKept):
        return False
    # Once an action has run on the strength of an answer, that answer stands.
    failed = [task for task in hosted.saver.observer.failed if task.id not in asked.acting_tasks]
    answers = [pk for task in failed for pk in asked.last_answers.get(task.id, ())]
    to_blame = Q(pk__in=answers) & (Q(action=None) | Q(action__status__in=_UNDONE))
    cause = str(error) if isinstance(error, UnknownNode) else f"{type(error).__name__}: {error}"
    problem = f"The agent failed on the last answer. {cause}"
    is_next = before and {task.id for task in before.tasks} & {task.id for task in failed}
    if not answers and before and is_next and (key := _unset_key(hosted, error, before)):
        place = {"checkpoint": checkpoint_of(before), "in_subgraph": False, "state_edit": None}
        to_blame = Q(kind=ReviewKind.BREAKPOINT, **place)
        problem = f"The next step reads {key} from the state, and nothing has set it."
    elif not answers:
        return False
    with hosted.turn.locked() as run:
        reviews = run.reviews.filter(to_blame, status__in=_DECIDED)
        for review in reviews:
            reopen(review_in(run, review), problem)
        return bool(reviews)


def _unset_key(hosted: HostedGraph, error: Exception, before: StateSnapshot) -> str | None:
    """The state key that the next node missed, such as a verdict that nobody wrote."""
    key = error.args[0] if isinstance(error, KeyError) and error.args else None
    schema = hosted.agent.state_schema
    is_known = key in schema.get("properties", {}) or schema.get("additionalProperties")
    return key if isinstance(key, str) and is_known and key not in before.values else None
