"""Store how a request for a second opinion ended, and let its action go on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.actions import admission
from approvals.core.locks import locked_run
from approvals.core.runs.wakeups import wake
from approvals.core.secrets import conceal
from approvals.models import Action, ActionStatus, Opinion
from approvals.values.secrets import without_references
from approvals.values.text import one_line

LONGEST_WHY = 600
AT_ONCE = 200


@dataclass(frozen=True)
class Ending:
    p_wrong: float | None = None
    why: str = ""
    sources: Sequence[dict[str, Any]] = ()
    problem: str = ""  # completes "There is no second opinion, because"
    input_tokens: int = 0
    output_tokens: int = 0


def end(action_id: UUID, ending: Ending) -> Opinion | None:
    """None if it had ended before, so that an answer which comes too late changes nothing."""
    run_id = Action.objects.values_list("run", flat=True).get(pk=action_id)
    with locked_run(run_id) as run:
        opinion = Opinion.objects.select_related("action").get(pk=action_id)
        if opinion.has_ended:
            return None
        action = opinion.action
        action.run, opinion.p_wrong, opinion.sources = run, ending.p_wrong, [*ending.sources]
        opinion.input_tokens, opinion.output_tokens = ending.input_tokens, ending.output_tokens
        if not run.pruned_at:
            # The agent may be given these words, and a reference would become its secret there.
            opinion.why = one_line(without_references(conceal(run, ending.why)), LONGEST_WHY)
        if ending.problem:
            opinion.problem = f"There is no second opinion, because {ending.problem}"
        kind = "opinion.failed" if ending.problem else "opinion.given"
        audit.record(kind, action, model=opinion.model)
        if opinion.is_awaited and action.status == ActionStatus.PENDING:
            admission.finish(run, opinion)
            if action.status != ActionStatus.PENDING:
                wake(run)
        opinion.admission = opinion.subgraph_state = opinion.ends_by = None
        opinion.save()
    return opinion


def end_overdue_opinions(opinions: QuerySet[Opinion] | None = None) -> bool:
    """Returns whether there were any."""
    opinions = Opinion.objects.all() if opinions is None else opinions
    overdue = opinions.filter(ends_by__lte=timezone.now()).order_by("ends_by")
    found = overdue.values_list("pk", "asked_at")[:AT_ONCE]
    for pk, asked_at in found:
        problem = "its worker stopped while asking" if asked_at else "no worker was free in time"
        end(pk, Ending(problem=problem))
    return bool(found)
