"""One turn's stored stream as the protocol's events, with its secrets masked."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from approvals.core.runs.streams import (
    BATCHES_AT_ONCE,
    LAST,
    SECRET_NAMES,
    Event,
    batches_from,
    events_in,
)
from approvals.models import Run
from approvals.values.changes import apply_patch
from approvals.values.streamed_text import Chunk, ChunkMask


class ServerEvent(NamedTuple):
    name: str
    data: Any
    id: str | None = None


class TurnEvents:
    """It always reads from the turn's start, against which later events are stored and masked."""

    def __init__(
        self, run: Run, lease: int, modes: Collection[str], *, subgraphs: bool, seen: int = 0
    ) -> None:
        self.run, self.lease, self.modes, self.subgraphs = run, lease, modes, subgraphs
        self.seen, self.count = seen, 0  # how many events the client has had, and have been read
        self.has_ended = False
        self._mask = ChunkMask(run.secrets.copy(), names=())
        self._values: Any = None
        self._waiting: deque[tuple[int, Event, Chunk | None]] = deque()
        self._metadata: dict[str, Any] = {}  # by message, as are these
        self._sums: dict[str, Any] = {}

    @property
    def gave_last_state(self) -> bool:
        return self.has_ended and self._values is not None

    def read(self) -> Iterator[ServerEvent]:
        """What has been stored since the last call."""
        while batches := batches_from(self.run.pk, self.lease, self.count):
            for first, lines, secret_count in batches:
                if first != self.count:  # its beginning is no longer kept
                    return
                if secret_count > self._mask.secrets.stored:
                    self.run.secret_count = secret_count
                    self._mask.go_on_with(self.run.secrets.copy())
                for event in events_in(lines):
                    self._take(event)
                    yield from self._ready()
            if len(batches) < BATCHES_AT_ONCE:
                return

    def finish(self) -> Iterator[ServerEvent]:
        self._mask.finish()
        return self._ready()

    def _take(self, event: Event) -> None:
        self.count, chunk = self.count + 1, None
        if event.mode == SECRET_NAMES:
            self._mask.names = event.data
        elif event.mode == LAST:
            self.has_ended = True
        elif (event.mode, event.namespace) == ("values", ""):
            self._mask.finish()
            self._values = apply_patch(self._values, event.data)
            event = event._replace(data=self._values)
        is_asked = event.mode in self.modes or f"{event.mode}-tuple" in self.modes
        if is_asked and (self.subgraphs or not event.namespace):
            chunk = self._mask.add(event.data["message"]) if event.mode == "messages" else None
            self._waiting.append((self.count, event, chunk))

    def _ready(self) -> Iterator[ServerEvent]:
        """In order, so a chunk that is held back also holds those after it."""
        while self._waiting and not ((chunk := self._waiting[0][2]) and chunk.held_pieces):
            number, event, _ = self._waiting.popleft()
            if number > self.seen or event.mode == "messages":
                *others, last = self._as_sent(event)
                if number > self.seen:
                    yield from (*others, last._replace(id=f"{self.lease}-{number}"))

    def _as_sent(self, event: Event) -> Iterator[ServerEvent]:
        name = "|".join(filter(None, [event.mode, event.namespace]))
        if event.mode != "messages":
            yield ServerEvent(name, self._hidden(event.data))
            return
        message = self._hidden(event.data["message"], has_references=True)
        if is_new := "metadata" in event.data:
            self._metadata[message["id"]] = self._hidden(event.data["metadata"])
        metadata = self._metadata.get(message["id"], {})
        if "messages-tuple" in self.modes:
            yield ServerEvent(name, [message, metadata])
            return
        if is_new:
            yield ServerEvent("messages/metadata", {message["id"]: {"metadata": metadata}})
        kind = "complete" if event.data.get("is_whole") else "partial"
        yield ServerEvent(f"messages/{kind}", [self._added_up(message)])

    def _hidden(self, value: Any, **how: Any) -> Any:
        return self._mask.secrets.hide(value, self._mask.names, **how)

    def _added_up(self, chunk: dict[str, Any]) -> Any:
        from langchain_core import messages  # which most web processes never need

        if not chunk["type"].endswith("Chunk"):
            return chunk
        (total,) = messages.messages_from_dict([{"type": chunk["type"], "data": chunk}])
        total = self._sums[chunk["id"]] + total if chunk["id"] in self._sums else total
        self._sums[chunk["id"]] = total
        return messages.message_chunk_to_message(total).model_dump()
