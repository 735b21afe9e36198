"""One event loop for all the async code of a process.

A model's client or an `asyncio.Lock` that is made on import works on one loop only, so a loop for
each run would break it. But code that blocks the loop must not take the other runs down.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import Empty, LifoQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from django.conf import settings

from approvals.values.context_variables import set_to

T = TypeVar("T")
LOOK_EVERY_SECONDS = 0.5

logger = logging.getLogger(__name__)
# The calls of `run_async` that the code is inside, the outermost first.
_owner: ContextVar[tuple[object, ...]] = ContextVar("hitl_loop_owner", default=())
_starting = threading.Lock()


class LoopBlocked(BaseException):
    """By another run. Not an Exception: this one has not failed, and goes on as after a crash."""


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`. While the shared loop is blocked, new work gets a loop of its own."""
    with _starting:
        loop = _shared_loop(os.getpid())
    taken, owner = threading.Lock(), (*_owner.get(), object())

    async def unless_taken() -> T | None:
        return await work if taken.acquire(blocking=False) else None

    with set_to(_owner, owner):
        result: Future[Any] = asyncio.run_coroutine_threadsafe(unless_taken(), loop.loop)
    patience = min(settings.HITL_LONGEST_STALL, settings.HITL_TIME_LIMIT / 4)
    seen, blocked_for = None, 0.0
    try:
        while wait([result], LOOK_EVERY_SECONDS).not_done:
            before, seen = seen, loop.position()
            blocked_for = blocked_for + LOOK_EVERY_SECONDS if before == seen else 0
            if blocked_for and taken.acquire(blocking=False):
                break
            if blocked_for > patience and owner[0] not in loop.blocker():
                raise LoopBlocked("another run has blocked the event loop")
        else:
            wait(loop.threads.jobs_of(owner))  # a sync tool goes on when its sibling pauses
            return result.result()  # type: ignore[no-any-return]
    finally:
        result.cancel()
    logger.warning("Blocking code in an async function is holding up the event loop")
    with ThreadPoolExecutor(1) as thread:  # the caller may be the very code that blocks it
        return thread.submit(copy_context().run, asyncio.run, work).result()


class Threads(ThreadPoolExecutor):
    """No job waits for another. Python 3.11's pool may make it, however many threads it allows."""

    def __init__(self) -> None:
        super().__init__()
        self.idle: LifoQueue[ThreadPoolExecutor] = LifoQueue()
        self.owners: dict[Future[Any], object] = {}

    def submit(self, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            thread = self.idle.get_nowait()
        except Empty:
            thread = ThreadPoolExecutor(1, "hitl")
        job = thread.submit(*args, **kwargs)
        self.owners[job] = _owner.get()
        job.add_done_callback(self.owners.pop)
        job.add_done_callback(lambda _: self.idle.put(thread))
        return job

    def jobs_of(self, owner: object) -> list[Future[Any]]:
        return [job for job, its in self.owners.copy().items() if its == owner]


class _SharedLoop:
    def __init__(self) -> None:
        self.loop, self.ticks = asyncio.new_event_loop(), 0
        self.owners: WeakKeyDictionary[asyncio.Task[Any], tuple[object, ...]] = WeakKeyDictionary()
        self.threads = Threads()
        self.loop.set_default_executor(self.threads)
        self.loop.set_task_factory(self._make_task)
        threading.Thread(target=self._run, name="hitl-event-loop", daemon=True).start()

    def position(self) -> tuple[int, object]:
        """It changes for as long as the loop moves, however slowly."""
        return self.ticks, asyncio.current_task(self.loop)

    def blocker(self) -> tuple[object, ...]:
        task = asyncio.current_task(self.loop)
        return self.owners.get(task, ()) if task else ()

    def _make_task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        self.owners[task] = _owner.get()
        return task

    def _tick(self) -> None:
        self.ticks += 1
        self.loop.call_later(LOOK_EVERY_SECONDS / 4, self._tick)

    def _run(self) -> None:
        self._tick()
        while True:
            # asyncio lets these two end the loop, besides handing them to their task's caller.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()


@cache
def _shared_loop(pid: int) -> _SharedLoop:
    return _SharedLoop()
