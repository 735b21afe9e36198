"""Prune old threads, with their checkpoints."""

from datetime import datetime
from uuid import UUID

from agents.storage.savers import Saver
from agents.storage.threads import hold_thread
from approvals import audit
from approvals.core.errors import Conflict
from approvals.models import PrunedThread
from approvals.retention import pruning

_ONE_AT_A_TIME = UUID(int=0)  # no run has this thread


def prune_runs(cutoff: datetime, actor: audit.Actor) -> int:
    """Checkpoints go last: a thread that lost them first could be retried from its start."""
    total = 0
    with hold_thread(_ONE_AT_A_TIME) as saver:
        if saver is None:
            raise Conflict("Another prune is at work. Let it finish.")
        _delete_checkpoints(saver)  # those that an interrupted prune left
        for threads in pruning.batches_of_threads(cutoff):
            total += pruning.prune_threads(threads, cutoff, actor)
            _delete_checkpoints(saver)
    return total


def _delete_checkpoints(saver: Saver) -> None:
    threads = list(PrunedThread.objects.values_list("thread", flat=True))
    for thread in threads:
        saver.delete_thread(str(thread))
    PrunedThread.objects.filter(thread__in=threads).delete()
