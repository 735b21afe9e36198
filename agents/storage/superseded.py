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
    "SELECT checkpoint_ns, checkpoint_id, metadata FROM checkpoints WHERE thread_id = ? "
    "ORDER BY checkpoint_id DESC"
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
class _Checkpoint:
    id: str
    metadata: dict[str, Any]

    @property
    def root(self) -> str:
        """For a subgraph's, the checkpoint of the outermost graph that it was made under."""
        return str(self.metadata.get("parents", {}).get("", ""))


def delete_superseded(session: Session, thread: str) -> None:
    """Call in a transaction, holding the thread's run."""
    by_namespace = defaultdict(list)
    for namespace, id, metadata in session.execute(_LIST, thread):
        read = json.loads(metadata) if session.is_sqlite else metadata
        by_namespace[namespace].append(_Checkpoint(id, read))
    step = next((checkpoint.id for checkpoint in by_namespace[""]), "")
    kept = {c.id for at, found in by_namespace.items() for c in _needed(at, found, step)}
    gone = [c.id for found in by_namespace.values() for c in found if c.id not in kept]
    for start in range(0, len(gone), AT_ONCE):
        ids = gone[start : start + AT_ONCE]
        for table in ("checkpoints", "writes" if session.is_sqlite else "checkpoint_writes"):
            session.execute(_DELETE.format(table, placeholders(ids)), thread, *ids)
    if gone and not session.is_sqlite:
        session.execute(_DELETE_UNUSED_VALUES, thread)


def _needed(namespace: str, latest_first: list[_Checkpoint], step: str) -> Iterator[_Checkpoint]:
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
            yield from _with_history(latest_first[each:])
    if not namespace:  # a conversation counts its rounds from the last input
        yield from [c for c in latest_first if c.metadata.get("source") == "input"][:1]


def _with_history(latest_first: list[_Checkpoint]) -> list[_Checkpoint]:
    """A delta channel is rebuilt from its last snapshot, and all that was written since."""
    metadata = latest_first[0].metadata
    at_most = max((steps for _, steps in metadata.get(DELTA_COUNTERS, {}).values()), default=0)
    return latest_first[: 1 + metadata.get(HISTORY, at_most)]
