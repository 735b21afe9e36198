"""One event loop for all the async code of a process.

A model's client or an `asyncio.Lock` that is made on import works on one loop only, so a loop for
each run would break it. But code that blocks the loop must not take the other runs down.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, LifoQueue
from typing import Any, TypeVar
from uuid import UUID
from weakref import WeakKeyDictionary

from django.conf import settings

from approvals.core.log_context import current_run_id
from approvals.values.context_variables import set_to

T = TypeVar("T")
LOOK_EVERY_SECONDS = 0.5

# The call of `run_async` that the code is inside.
_owner: ContextVar[object] = ContextVar("hitl_loop_owner", default=None)
_leave: ContextVar[Callable[[], bool]] = ContextVar("hitl_leave_loop", default=lambda: False)
_starting = threading.Lock()
_loops: dict[int, "_SharedLoop"] = {}  # by process, since a fork has no thread to run its parent's


class LoopBlocked(BaseException):
    """By another run. Not an Exception: this one has not failed, and goes on as after a crash."""


def leaving_by(leave: Callable[[], bool]) -> AbstractContextManager[None]:
    """`leave` gives up the run, if it can, once another has blocked the loop for long."""
    return set_to(_leave, leave)


def position() -> object:
    """It changes for as long as the loop moves, however slowly."""
    loop = _loops.get(os.getpid())
    return (loop.ticks, asyncio.current_task(loop.loop)) if loop else object()


def run_on_the_loop() -> UUID | None:
    """The run whose code the loop is in."""
    loop = _loops.get(os.getpid())
    task = asyncio.current_task(loop.loop) if loop else None
    return loop.runs.get(task) if loop and task else None


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, on the shared loop unless the caller may be what is blocking that."""
    with _starting:
        loop = _loops[os.getpid()] = _loops.get(os.getpid()) or _SharedLoop()
    taken, owner = threading.Lock(), object()

    async def unless_taken() -> T | None:
        return await work if taken.acquire(blocking=False) else None

    with set_to(_owner, owner):
        result: Future[Any] = asyncio.run_coroutine_threadsafe(unless_taken(), loop.loop)
    patience = min(settings.HITL_LONGEST_STALL, settings.HITL_TIME_LIMIT / 4)
    seen, blocked_for = None, 0.0
    try:
        while wait([result], LOOK_EVERY_SECONDS).not_done:
            before, seen = seen, position()
            blocked_for = blocked_for + LOOK_EVERY_SECONDS if before == seen else 0
            may_be_own = current_run_id() in (None, run_on_the_loop())
            if blocked_for and may_be_own and taken.acquire(blocking=False):
                break
            if blocked_for > patience and not may_be_own and _leave.get()():
                if taken.acquire(blocking=False):
                    work.close()
                raise LoopBlocked("another run has blocked the event loop")
        else:
            wait(loop.threads.jobs_of(owner))  # a sync tool goes on when its sibling pauses
            return result.result()  # type: ignore[no-any-return]
    finally:
        result.cancel()
    with ThreadPoolExecutor(1) as thread:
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
        # In a copy, or what one run sets in a ContextVar would reach the thread's next.
        job = thread.submit(copy_context().run, *args, **kwargs)
        self.owners[job] = _owner.get()
        job.add_done_callback(self.owners.pop)
        job.add_done_callback(lambda _: self.idle.put(thread))
        return job

    def jobs_of(self, owner: object) -> list[Future[Any]]:
        return [job for job, its in self.owners.copy().items() if its == owner]


class _SharedLoop:
    def __init__(self) -> None:
        self.loop, self.ticks = asyncio.new_event_loop(), 0
        self.runs: WeakKeyDictionary[asyncio.Task[Any], UUID | None] = WeakKeyDictionary()
        self.threads = Threads()
        self.loop.set_default_executor(self.threads)
        self.loop.set_task_factory(self._make_task)
        threading.Thread(target=self._run, name="hitl-event-loop", daemon=True).start()

    def _make_task(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        self.runs[task] = current_run_id()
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
