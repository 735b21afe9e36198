"""Wait for actions on the event loop, holding no thread and no database connection."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import TypeVar
from uuid import UUID

from django.db import Error
from django.db.models import Q

from approvals.models import Action, ActionStatus

T = TypeVar("T")

LOOK_EVERY_SECONDS = 0.1
IDS_IN_A_QUERY = 1_000
DATABASE_THREADS = 4
UNDECIDED = Q(status=ActionStatus.PENDING) | Q(held=True)
RUNNING = Q(status=ActionStatus.EXECUTING)

_threads = ThreadPoolExecutor(DATABASE_THREADS, "hitl-database")


async def in_thread(work: Callable[..., T], *args: object) -> T:
    """For Django's blocking calls. It goes on to its end even if the caller is cancelled."""
    return await asyncio.get_running_loop().run_in_executor(_threads, Context().run, work, *args)


class Watcher:
    """One query serves all of a process's callers, whichever process takes the decision."""

    def __init__(self) -> None:
        self.is_stopping = False
        self._waiters: dict[Q, dict[asyncio.Future[None], UUID]] = defaultdict(dict)

    async def wait_while(self, state: Q, action_id: UUID, seconds: float) -> bool:
        """False if the time ran out. It also returns when the process is stopping."""
        changed = asyncio.get_running_loop().create_future()
        self._waiters[state][changed] = action_id
        try:
            await asyncio.wait([changed], timeout=seconds)
            return changed.done()
        finally:
            del self._waiters[state][changed]

    def stop(self) -> None:
        self.is_stopping = True
        for waiters in self._waiters.values():
            _wake(waiters)

    async def run(self) -> None:
        while True:
            crowd = sum(map(len, self._waiters.values()))
            await asyncio.sleep(LOOK_EVERY_SECONDS * (1 + crowd / IDS_IN_A_QUERY))
            for state, waiters in [(s, dict(w)) for s, w in self._waiters.items() if w]:
                with suppress(Error):  # each caller meets the outage itself, when its time is up
                    still = await in_thread(_still, state, list(set(waiters.values())))
                    _wake([waiter for waiter, pk in waiters.items() if pk not in still])


def _wake(waiters: Collection["asyncio.Future[None]"]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def _still(state: Q, ids: list[UUID]) -> set[UUID]:
    found = Action.objects.filter(state).order_by().values_list("pk", flat=True)
    batches = (ids[at : at + IDS_IN_A_QUERY] for at in range(0, len(ids), IDS_IN_A_QUERY))
    return {pk for batch in batches for pk in found.filter(pk__in=batch)}
