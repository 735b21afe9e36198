"""Follow a run until it ends or pauses, reading only as fast as the client takes it."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from django.db import Error
from django.db.models import BooleanField, ExpressionWrapper, OuterRef, QuerySet, Subquery

from agents.internals.names import ERROR, INTERRUPT
from agents.protocol.interrupts import interrupts_of
from agents.protocol.routing import Call, CutOff, as_json
from agents.protocol.statuses import IS_PAUSED
from agents.protocol.turn_events import ServerEvent, TurnEvents
from approvals.core.errors import Invalid, Refusal
from approvals.core.runs.steps import states_of_thread
from approvals.core.waiting import in_thread
from approvals.models import Agent, Run, RunStatus, StreamBatch
from approvals.models.runs import LIVE
from approvals.sql.compiled import compiled_once

HEARTBEAT_SECONDS = 5
BYTES_AT_ONCE = 256 * 1024
# An active stream polls the database itself, more slowly as streams multiply. After a quiet
# second, the shared Watcher polls for it.
LOOK_EVERY_SECONDS, LIVELY_FOR_SECONDS = 0.001, 1.0
TO_BEGIN_SECONDS = 0.007  # a worker needs at least that, and looking meanwhile would slow it
TRUSTED_SECONDS = 0.02  # for so long, a turn that is at work is asked only for its events

_EVENT_ID = re.compile(r"(\d{1,9})-(\d{1,9}|end)", re.ASCII)
_LATEST_BATCH = StreamBatch.objects.filter(run=OuterRef("pk"), lease=OuterRef("lease"))
_PROGRESS = Run.objects.order_by().values_list(
    "pk",
    "status",
    "lease",
    ExpressionWrapper(IS_PAUSED, BooleanField()),
    Subquery(_LATEST_BATCH.order_by("-first").values("first")[:1]),
)
_lively: set[object] = set()


class Progress(NamedTuple):
    run_id: UUID
    status: str
    lease: int
    is_paused: bool
    latest_batch: int | None


class StreamPosition(NamedTuple):
    """In a run's stream."""

    lease: int
    seen: int = 0  # of that turn's events

    @classmethod
    def after(cls, event_id: str) -> "StreamPosition":
        if not (found := _EVENT_ID.fullmatch(event_id.strip())):
            raise Invalid({"Last-Event-ID": "Send the id of an event of this run, or -1."})
        lease = int(found[1])
        return cls(lease + 1) if found[2] == "end" else cls(lease, int(found[2]))


@dataclass
class Follower:
    call: Call
    run: Run
    position: StreamPosition
    # The client knows of the pauses up to this turn, so they do not end the stream. With None, no
    # pause does. One that the caller can decide always ends it.
    after: int | None
    modes: Collection[str] = ()
    subgraphs: bool = False
    is_just_queued: bool = False

    def __post_init__(self) -> None:
        self.progress: Progress | None = None
        self.is_over = self._has_state = False
        self._looked_at = 0.0
        self._turn = self._turn_at(self.position)

    def stream(self, *, announces: bool) -> AsyncGenerator[bytes, None]:
        named = {"run_id": self.run.pk, "attempt": 1}
        opening = _encoded(ServerEvent("metadata", named)) if announces else b""
        return self._follow(opening, lambda: map(_encoded, self._events()), b": heartbeat\n\n")

    def result(self) -> AsyncGenerator[bytes, None]:
        return self._follow(b"", self._result, b"\n")

    async def _follow(
        self, opening: bytes, look: Callable[[], Iterator[bytes]], heartbeat: bytes
    ) -> AsyncGenerator[bytes, None]:
        yield opening
        await asyncio.sleep(TO_BEGIN_SECONDS if self.is_just_queued else 0)
        changed_at = beat_at = time.monotonic()
        while not self.is_over:
            before = self.progress
            try:
                async for part in _in_parts(look()):
                    yield part
                if not self.is_over and time.monotonic() > beat_at + HEARTBEAT_SECONDS:
                    self.call.user, beat_at = await in_thread(self.call.find_user), time.monotonic()
                    yield heartbeat
            except (Error, Refusal) as error:
                raise CutOff from error
            changed_at = changed_at if self.progress == before else time.monotonic()
            if not self.is_over:
                await self._wait(time.monotonic() - changed_at)

    async def _wait(self, quiet_for: float) -> None:
        assert self.progress
        if self.call.watcher.is_stopping:
            raise CutOff
        if quiet_for > LIVELY_FOR_SECONDS or self.progress.is_paused:
            await self.call.watcher.wait_while(_PROGRESS, self.progress, HEARTBEAT_SECONDS)
            return
        _lively.add(mark := object())
        try:
            pace = max(LOOK_EVERY_SECONDS * (2 * len(_lively) - 1), quiet_for / 20)
            is_at_work = self.progress.status == RunStatus.RUNNING
            await asyncio.sleep(pace if is_at_work else max(pace, TO_BEGIN_SECONDS))
        finally:
            _lively.discard(mark)

    def _look(self) -> Progress | None:
        """None if nothing is new. Read before the events, so that none is left when it ends."""
        before, self.progress = self.progress, Progress(*_progress(self.run.pk)[0])
        self._looked_at = time.monotonic()
        return None if self.progress == before else self.progress

    def _events(self) -> Iterator[ServerEvent]:
        if self.progress and self.progress[1:3] == (RunStatus.RUNNING, self._turn.lease):
            yield from self._turn.read()
            if not self._turn.has_ended and time.monotonic() < self._looked_at + TRUSTED_SECONDS:
                return
        if not (now := self._look()):
            return
        while self._turn.lease <= now.lease:
            is_latest = self._turn.lease == now.lease
            yield from self._turn.read()
            if is_latest and now.status == RunStatus.RUNNING:
                return
            yield from self._turn.finish()
            self._has_state = self._turn.gave_last_state
            self._turn = self._turn_at(StreamPosition(self._turn.lease + 1))
        if (interrupts := self._ending(now)) is not None:
            yield from (e._replace(id=f"{now.lease}-end") for e in self._last_events(interrupts))

    def _last_events(self, interrupts: list[Any]) -> Iterator[ServerEvent]:
        if self.run.status in (RunStatus.FAILED, RunStatus.CANCELLED):
            yield ServerEvent("error", self._error())
            return
        if interrupts:
            mode = "updates" if "updates" in self.modes else "values"
            yield ServerEvent(mode, {INTERRUPT: interrupts})
        if "values" in self.modes and (interrupts or not self._has_state):
            yield ServerEvent("values", self._output(interrupts))
        yield ServerEvent("end", {"status": "interrupted" if interrupts else "success"})

    def _result(self) -> Iterator[bytes]:
        if (now := self._look()) and (interrupts := self._ending(now)) is not None:
            has_failed = self.run.status in (RunStatus.FAILED, RunStatus.CANCELLED)
            yield as_json({ERROR: self._error()} if has_failed else self._output(interrupts))

    def _ending(self, now: Progress) -> list[Any] | None:
        """The interrupts that it ends with, or None if it goes on."""
        if now.status in LIVE and not now.is_paused:
            return None
        self.run = Run.objects.defer("input", "traceback").get(pk=self.run.pk)
        waiting = interrupts_of(self.run, self.call.user) if now.is_paused else []
        if (self.run.status, self.run.lease, bool(waiting)) != (now.status, *now[2:4]):
            self.progress = now._replace(status="")  # it has moved on meanwhile, so look again
            return None
        is_known = self.after is None or now.lease <= self.after
        if waiting and is_known and not waiting[0].is_for_caller:
            return None
        self.is_over = True
        return [each.shown for each in waiting]

    def _output(self, interrupts: list[Any]) -> Any:
        values: Any = {}
        for step, state in states_of_thread(self.run.thread):
            values = state if step.run.created_at <= self.run.created_at else values
        keys = (
            Agent.objects.filter(name=self.run.agent).values_list("output_keys", flat=True).first()
        )
        if keys is not None and isinstance(values, dict):
            values = {key: value for key, value in values.items() if key in keys}
        if not interrupts:
            return values
        return (values if isinstance(values, dict) else {}) | {INTERRUPT: interrupts}

    def _error(self) -> dict[str, str]:
        kind, _, message = self.run.error.partition(": ")
        if self.run.status == RunStatus.FAILED and kind.isidentifier() and message:
            return {"error": kind, "message": message}
        return {"error": f"Run{self.run.status.title()}", "message": self.run.error}

    def _turn_at(self, position: StreamPosition) -> TurnEvents:
        return TurnEvents(
            self.run, position.lease, self.modes, subgraphs=self.subgraphs, seen=position.seen
        )


def progress_of(run: Run) -> Progress:
    return Progress(*_progress(run.pk)[0])


@compiled_once
def _progress(run_id: UUID) -> QuerySet[Run, tuple[Any, ...]]:
    return _PROGRESS.filter(pk=run_id)


async def _in_parts(pieces: Iterator[bytes]) -> AsyncGenerator[bytes, None]:
    """The next part is made only once the client has taken this one."""

    def take() -> bytes:
        part = bytearray()
        while len(part) < BYTES_AT_ONCE and (piece := next(pieces, None)):
            part += piece
        return bytes(part)

    while part := await in_thread(take):
        yield part
        if len(part) < BYTES_AT_ONCE:
            return


def _encoded(event: ServerEvent) -> bytes:
    name = re.sub(r"[\r\n]", " ", event.name).encode(errors="replace")  # a node's may be in it
    id = b"id: %s\n" % event.id.encode() if event.id else b""
    return b"event: %s\ndata: %s\n%s\n" % (name, as_json(event.data), id)
