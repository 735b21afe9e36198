"""Prune old threads, with their checkpoints."""

from datetime import datetime

from agents.storage.databases import checkpoint_database
from approvals import audit
from approvals.core.errors import Conflict
from approvals.core.locks import only_process
from approvals.models import PrunedThread
from approvals.retention import pruning


def prune_runs(cutoff: datetime, actor: audit.Actor) -> int:
    """Checkpoints go last: a thread that lost them first could be retried from its start."""
    total = 0
    with only_process("prune", wait=False) as is_alone:
        if not is_alone:
            raise Conflict("Another prune is at work. Let it finish.")
        _delete_checkpoints()  # those that an interrupted prune left
        for threads in pruning.batches_of_threads(cutoff):
            total += pruning.prune_threads(threads, cutoff, actor)
            _delete_checkpoints()
        pruning.delete_in_batches(pruning.unused_threads(cutoff))
    return total


def _delete_checkpoints() -> None:
    threads = list(PrunedThread.objects.values_list("thread", flat=True))
    for thread in map(str, threads):
        with checkpoint_database().transaction(thread) as session:
            others = ["writes"] if session.is_sqlite else ["checkpoint_writes", "checkpoint_blobs"]
            for table in ("checkpoints", *others):
                session.execute(f"DELETE FROM {table} WHERE thread_id = ?", thread)
    PrunedThread.objects.filter(thread__in=threads).delete()
