"""Hand a question back to people when its answer makes the node raise."""

from collections.abc import Iterator

from django.db.models import Q
from langgraph.errors import is_invalid_resume

from agents.checkpoints.watch import INTERRUPT, FailedTask, UnknownNode
from agents.runner.hosted_graph import HostedGraph
from approvals.models import ActionStatus, ReviewStatus
from approvals.services.locks import leased_run
from approvals.services.reviews.reopening import reopen
from approvals.values.text import one_line


def ask_again(hosted: HostedGraph, error: Exception, answered: str | None) -> bool:
    """`answered` is the interrupt whose answer was just sent. False if no answer is to blame."""
    ledger = hosted.ledger
    to_blame = Q(key__startswith=f"{answered}:") if is_invalid_resume(error) else Q()
    if ledger.failures.behind(error):
        return False
    # Once an action has run on the strength of an answer, that answer stands.
    for task in (task for task in hosted.saver.watch.failed if task.id not in ledger.acting_tasks):
        if task.answers and answered in {*_interrupts_of(hosted, task)}:
            to_blame |= Q(key__startswith=f"{answered}:")
        elif task.id in ledger.last_answers:
            to_blame |= Q(pk=ledger.last_answers[task.id])
    if not to_blame:
        return False
    cause = str(error) if isinstance(error, UnknownNode) else f"{type(error).__name__}: {error}"
    with leased_run(hosted.turn.lease) as run:
        reviews = (
            run.reviews.filter(to_blame)
            .exclude(status__in=[ReviewStatus.EXPIRED, ReviewStatus.CANCELLED])
            .exclude(action__status=ActionStatus.DENIED)
        )
        for review in reviews:
            cause = review.run.secrets.mask(cause)
            reopen(review, f"The agent failed on the last answer. {one_line(cause, 400)}")
        return bool(reviews)


def _interrupts_of(hosted: HostedGraph, task: FailedTask) -> Iterator[str]:
    saved = hosted.saver.get_tuple(task.config)
    for task_id, channel, interrupts in (saved.pending_writes if saved else None) or ():
        if (task_id, channel) == (task.id, INTERRUPT):
            yield from (interrupt.id for interrupt in interrupts)
