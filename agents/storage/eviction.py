"""Free what a frozen worker holds. Unlike a dead one, it keeps its connections and their locks.

All of a worker's connections share one name. Its main process, which runs no agent's code, sends
a query once a second, so a tool that is slow or holds the GIL never makes the worker look frozen.
"""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from uuid import uuid4

from django.conf import settings
from django.db import Error, connection

_NAME_PREFIX = "hitl-worker-"
_EVICT = """
    SELECT application_name, pg_terminate_backend(pid) FROM (
        SELECT application_name, pid, max(state_change) OVER (PARTITION BY application_name) heard
        FROM pg_stat_activity
        WHERE datname = current_database() AND usename = session_user
            AND starts_with(application_name, %s)
    ) connections WHERE heard < now() - make_interval(secs => %s)
"""

logger = logging.getLogger(__name__)


def name_connections() -> None:
    """Call before the pool forks."""
    connection.close()
    connection.settings_dict["OPTIONS"]["application_name"] = f"{_NAME_PREFIX}{uuid4().hex}"


def in_worker() -> bool:
    name: str = connection.settings_dict["OPTIONS"].get("application_name", "")
    return name.startswith(_NAME_PREFIX)


def keep_evicting(pool_processes: Callable[[], Iterable[int | None]]) -> None:
    """Disconnect frozen workers. It never stops, since a draining worker still holds runs."""
    while True:
        try:
            _evict_frozen_workers()
        except Error as error:
            logger.warning("The worker could not look for frozen workers: %s", error)
            connection.close()
        time.sleep(1)
        # While this process is alive its pool looks alive too, so a pool process that was stopped
        # by itself would never be evicted. Make it go on.
        for pid in filter(None, pool_processes()):  # one that is starting has no id yet
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def _evict_frozen_workers() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_EVICT, [_NAME_PREFIX, settings.HITL_FROZEN_AFTER.total_seconds()])
        for name in {name for name, _ in cursor.fetchall()}:
            logger.warning("%s has gone silent, so its runs pass to other workers", name)
