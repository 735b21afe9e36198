"""Errors that got out of a node or a tool, until whatever called it has ended too."""

from uuid import UUID

from langgraph.errors import GraphBubbleUp


class Escapes:
    def __init__(self) -> None:
        self._by_catcher: dict[UUID | None, list[BaseException]] = {}

    def note_error(self, error: BaseException, run: UUID, parent: UUID | None) -> None:
        self.note_end(run)
        if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self._by_catcher.setdefault(parent, []).append(error)

    def note_end(self, run: UUID) -> None:
        self._by_catcher.pop(run, None)

    def current(self) -> tuple[BaseException, ...]:
        return tuple(error for errors in self._by_catcher.copy().values() for error in errors)
