"""A runner process: it loads the agents, and gives each run that it is sent a thread."""

import atexit
import faulthandler
import gc
import logging
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from multiprocessing.connection import Connection
from typing import Any, cast
from uuid import UUID

from django.db import connection

from agents.event_loop import Threads
from agents.runtime.registry import load_all
from agents.runtime.turns import take_turn
from agents.storage.databases import close_all
from approvals.core.log_context import working_on
from approvals.core.runs import leases

# SQLite has one writer at a time, and a second connection would only poll for its turn.
CONNECTIONS = {"postgresql": 4, "sqlite": 1}
PULSE_SECONDS = 0.5
SHOW_STACKS_AND_DIE = signal.SIGUSR1
_STDERR = 2

logger = logging.getLogger(__name__)


class Report(Enum):
    """What a runner tells the main process, each time with a run's id or None."""

    PULSE = auto()  # the agents are loaded, and no code is keeping the GIL
    BEGUN = auto()
    DONE = auto()
    DUE_AGAIN = auto()


def run_what_comes(holder: UUID, pipe: Connection) -> None:
    _prepare(pipe)
    sending, threads = threading.Lock(), Threads()

    def report(what: Report, run_id: UUID | None = None) -> None:
        with sending, suppress(OSError):
            pipe.send((what, run_id))

    def pulse() -> None:
        while True:
            report(Report.PULSE)
            time.sleep(PULSE_SECONDS)

    load_all()
    gc.freeze()
    gc.set_threshold(10_000)  # so that a collection is short
    threading.Thread(target=pulse, name="pulse", daemon=True).start()
    with suppress(EOFError):
        while sent := pipe.recv():
            threads.submit(work_on, *sent, holder, report)
        atexit._run_exitfuncs()  # which is where tracers send what they have left
        close_all()


def work_on(
    run_id: UUID, crashes: int, holder: UUID, report: Callable[[Report, UUID], None]
) -> None:
    ending = Report.DONE
    with working_on(run_id):
        try:
            if turn := leases.begin(run_id, holder, crashes):
                report(Report.BEGUN, run_id)
                ending = Report.DUE_AGAIN if take_turn(turn) else ending
        except BaseException:  # here, where the run's secrets are still masked
            logger.exception("The run could not be advanced. It will be taken up again")
        finally:
            report(ending, run_id)


def _prepare(pipe: Connection) -> None:
    atexit._clear()  # those are the main process's
    cast(Any, connection).shared.limit(CONNECTIONS[connection.vendor])
    faulthandler.enable(_STDERR)
    faulthandler.register(SHOW_STACKS_AND_DIE, _STDERR, chain=True)  # which needs no GIL
    os.register_at_fork(after_in_child=pipe.close)  # or a tool's own child would hide our death
    cast(Any, sys.stdout).reconfigure(line_buffering=True)  # it is never flushed at exit
    # Each run has sockets of its own, and many systems allow 1,024 unless asked for more.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
