"""The checkpoints that a thread has kept, and going back to one."""

from agents.storage.databases import checkpoint_database
from agents.storage.store.database import Session
from agents.storage.superseded import Kept, checkpoints_of, delete_checkpoints


class CheckpointGone(Exception):
    pass


def kept_checkpoints(thread: str) -> dict[str, list[Kept]]:
    with checkpoint_database().session() as session:
        return checkpoints_of(session, thread)


def why_not_back_to(kept: dict[str, list[Kept]], checkpoint: str) -> str | None:
    by_id = {each.id: each for each in kept[""]}
    if (found := by_id.get(checkpoint)) is None:
        return "That checkpoint is not kept. The thread's history lists those that are."
    for _ in range(found.needs_before):
        if found.parent and (found := by_id.get(found.parent)) is None:
            return "The checkpoints that its state is rebuilt from are no longer kept."
    # Without a task's id in its namespace, a subgraph's state carries over from call to call.
    if any(at and ":" not in at and own[0].id > checkpoint for at, own in kept.items()):
        return "A subgraph with a memory of its own has gone on since, and cannot go back."
    return None


def delete_after(session: Session, thread: str, checkpoint: str) -> None:
    """Call in a transaction, holding the thread's run. Its next nodes then run anew."""
    kept = checkpoints_of(session, thread)
    if problem := why_not_back_to(kept, checkpoint):
        raise CheckpointGone(problem)
    later = [each.id for own in kept.values() for each in own if each.id > checkpoint]
    delete_checkpoints(session, thread, later)
    table = "writes" if session.is_sqlite else "checkpoint_writes"
    session.execute(
        f"DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id = ?", thread, checkpoint
    )
