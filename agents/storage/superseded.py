"""Delete the checkpoints that nothing can resume from.

Each holds the whole state, so keeping them all would take the square of a conversation's length.
The pages read a run's history from its steps, and never from checkpoints.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agents.internals.graphs import CALLER_MARK
from agents.internals.names import DELTA_COUNTERS
from agents.storage.store.database import Session, placeholders

AT_ONCE = 250
HISTORY = "hitl_history"  # in its metadata: how many checkpoints before it a checkpoint needs

_LIST = (
    "SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, metadata FROM checkpoints "
    "WHERE thread_id = ? ORDER BY checkpoint_id DESC"
)
_DELETE = "DELETE FROM {} WHERE thread_id = ? AND checkpoint_id IN ({})"
# In PostgreSQL a value is stored apart, and shared by the checkpoints in which it is unchanged.
_DELETE_UNUSED_VALUES = """
    DELETE FROM checkpoint_blobs b WHERE thread_id = ? AND NOT EXISTS (
        SELECT FROM checkpoints c
        WHERE c.thread_id = b.thread_id AND c.checkpoint_ns = b.checkpoint_ns
            AND c.checkpoint -> 'channel_versions' ->> b.channel = b.version
    )
"""


@dataclass(frozen=True)
class Kept:
    id: str
    parent: str | None
    metadata: dict[str, Any]

    @property
    def root(self) -> str:
        """For a subgraph's, the checkpoint of the outermost graph that it was made under."""
        return str(self.metadata.get("parents", {}).get("", ""))

    @property
    def needs_before(self) -> int:
        """A delta channel is rebuilt from its last snapshot, and all that was written since."""
        counters = self.metadata.get(DELTA_COUNTERS, {}).values()
        return int(self.metadata.get(HISTORY, max((steps for _, steps in counters), default=0)))


def checkpoints_of(session: Session, thread: str) -> dict[str, list[Kept]]:
    """By namespace, the latest first."""
    by_namespace = defaultdict(list)
    for namespace, id, parent, metadata in session.execute(_LIST, thread):
        read = json.loads(metadata) if session.is_sqlite else metadata
        by_namespace[namespace].append(Kept(id, parent, read))
    return by_namespace


def delete_superseded(session: Session, thread: str) -> None:
    """Call in a transaction, holding the thread's run."""
    by_namespace = checkpoints_of(session, thread)
    step = next((checkpoint.id for checkpoint in by_namespace[""]), "")
    kept = {c.id for at, found in by_namespace.items() for c in _needed(at, found, step)}
    gone = [c.id for found in by_namespace.values() for c in found if c.id not in kept]
    delete_checkpoints(session, thread, gone)


def delete_checkpoints(session: Session, thread: str, gone: list[str]) -> None:
    for start in range(0, len(gone), AT_ONCE):
        ids = gone[start : start + AT_ONCE]
        for table in ("checkpoints", "writes" if session.is_sqlite else "checkpoint_writes"):
            session.execute(_DELETE.format(table, placeholders(ids)), thread, *ids)
    if gone and not session.is_sqlite:
        session.execute(_DELETE_UNUSED_VALUES, thread)


def _needed(namespace: str, latest_first: list[Kept], step: str) -> Iterator[Kept]:
    # A task's id in the namespace makes it one call's, and that call has ended with its step.
    if not latest_first or (":" in namespace and "" < latest_first[0].root < step):
        return
    # A subgraph with a memory of its own may have several calls in this step, each resumed apart.
    calls = {
        checkpoint.metadata.get(CALLER_MARK): at
        for at, checkpoint in reversed([*enumerate(latest_first)])
        if checkpoint.root >= step
    }
    for at in {0, *calls.values()}:
        # A breakpoint is known by the checkpoint before it, which takes its own history in turn.
        for each in range(at, min(at + 2, len(latest_first))):
            yield from latest_first[each : each + 1 + latest_first[each].needs_before]
    if not namespace:  # a conversation counts its rounds from the last input
        yield from [c for c in latest_first if c.metadata.get("source") == "input"][:1]
