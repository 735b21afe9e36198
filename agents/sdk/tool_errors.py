"""Errors that got out of a node or a tool, until whatever called it has ended too."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.errors import GraphBubbleUp

from agents.internals.names import lies_in
from agents.sdk.visits import Pause


class ToolErrors(BaseCallbackHandler):
    def __init__(self) -> None:
        self._tasks: dict[UUID, str] = {}
        self._by_catcher: dict[UUID | None, list[tuple[str, BaseException]]] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **details: Any) -> None:
        self._tasks[run_id] = (details.get("metadata") or {}).get("langgraph_checkpoint_ns", "")

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        """A CancelledError counts, since that is how a node ends that has timed out."""
        if not isinstance(error, GraphBubbleUp | Pause):
            escaped = self._by_catcher.setdefault(details.get("parent_run_id"), [])
            escaped.append((self._tasks.get(run_id, ""), error))
        self.on_chain_end(None, run_id=run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._tasks.pop(run_id, None)
        self._by_catcher.pop(run_id, None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self.on_chain_error(error, run_id=run_id, **details)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self.on_chain_end(output, run_id=run_id)

    def escaped_around(self, namespace: str) -> tuple[BaseException, ...]:
        escaped = (pair for pairs in self._by_catcher.copy().values() for pair in pairs)
        return tuple(error for task, error in escaped if lies_in(namespace, task))
