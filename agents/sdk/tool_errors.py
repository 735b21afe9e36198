"""Errors that got out of a node or a tool, until whatever called it has ended too."""

from typing import Any
from uuid import UUID

from langgraph.errors import GraphBubbleUp

from agents.internals.names import lies_in
from agents.sdk.visits import Pause


class ToolErrors:
    def __init__(self) -> None:
        self._tasks: dict[UUID, str] = {}
        self._by_catcher: dict[UUID | None, list[tuple[str, BaseException]]] = {}

    def note_start(self, run: UUID, metadata: dict[str, Any] | None) -> None:
        self._tasks[run] = (metadata or {}).get("langgraph_checkpoint_ns", "")

    def note_error(self, error: BaseException, run: UUID, parent: UUID | None) -> None:
        """A CancelledError counts, since that is how a node ends that has timed out."""
        if not isinstance(error, GraphBubbleUp | Pause):
            self._by_catcher.setdefault(parent, []).append((self._tasks.get(run, ""), error))
        self.note_end(run)

    def note_end(self, run: UUID) -> None:
        self._tasks.pop(run, None)
        self._by_catcher.pop(run, None)

    def around(self, namespace: str) -> tuple[BaseException, ...]:
        escaped = (pair for pairs in self._by_catcher.copy().values() for pair in pairs)
        return tuple(error for task, error in escaped if lies_in(namespace, task))
