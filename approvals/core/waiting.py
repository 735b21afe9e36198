"""Wait for actions and runs on the event loop, holding no thread and no database connection."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from django.db import Error
from django.db.models import Q, QuerySet

from approvals.models import Action, ActionStatus

T = TypeVar("T")
Row = tuple[Any, ...]  # which begins with its id
Rows: TypeAlias = "QuerySet[Any, Row]"

LOOK_EVERY_SECONDS = 0.1
IDS_IN_A_QUERY = 1_000
DATABASE_THREADS = 4
_ACTIONS = Action.objects.order_by().values_list("pk")
UNDECIDED = _ACTIONS.filter(Q(status=ActionStatus.PENDING) | Q(held=True))
RUNNING = _ACTIONS.filter(status=ActionStatus.EXECUTING)

_threads = ThreadPoolExecutor(DATABASE_THREADS, "hitl-database")


async def in_thread(work: Callable[..., T], *args: object) -> T:
    """For Django's blocking calls. It goes on to its end even if the caller is cancelled."""
    return await asyncio.get_running_loop().run_in_executor(_threads, Context().run, work, *args)


class Watcher:
    """One query serves all of a process's callers, whichever process takes the decision."""

    def __init__(self) -> None:
        self.is_stopping = False
        self._waiters: dict[Rows, dict[asyncio.Future[None], Row]] = defaultdict(dict)
        self._looking: asyncio.Task[None] | None = None

    async def wait_while(self, rows: Rows, row: Row, seconds: float) -> bool:
        """While that query gives this row, unless the process stops. False if the time ran out."""
        changed = asyncio.get_running_loop().create_future()
        self._waiters[rows][changed] = row
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._keep_looking(), context=Context())
        try:
            await asyncio.wait([changed], timeout=seconds)
            return changed.done()
        finally:
            del self._waiters[rows][changed]

    def stop(self) -> None:
        self.is_stopping = True
        for waiters in self._waiters.values():
            _wake(waiters)

    async def _keep_looking(self) -> None:
        while crowd := sum(map(len, self._waiters.values())):
            await asyncio.sleep(LOOK_EVERY_SECONDS * (1 + crowd / IDS_IN_A_QUERY))
            for rows, waiters in [(r, dict(w)) for r, w in self._waiters.items() if w]:
                with suppress(Error):  # each caller meets the outage itself, when its time is up
                    still = await in_thread(_still, rows, [*{row[0] for row in waiters.values()}])
                    _wake([waiter for waiter, row in waiters.items() if row not in still])


def _wake(waiters: Collection["asyncio.Future[None]"]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def _still(rows: Rows, ids: list[UUID]) -> set[Row]:
    batches = (ids[at : at + IDS_IN_A_QUERY] for at in range(0, len(ids), IDS_IN_A_QUERY))
    return {row for batch in batches for row in rows.filter(pk__in=batch)}
