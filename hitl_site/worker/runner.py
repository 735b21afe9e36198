"""A runner process: it loads the agents, and gives each run that it is sent a thread."""

import atexit
import faulthandler
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, cast
from uuid import UUID

from django.db import connection

from agents import event_loop
from agents.protocol.loopback import route_clients_here
from agents.runtime.registry import load_all
from agents.runtime.turns import take_turn
from agents.storage.databases import close_all
from approvals.core.log_context import working_on
from approvals.core.runs import leases
from hitl_site.open_files import allow_many_sockets
from hitl_site.worker.fork_server import ignore_stop_signals, kill_with_its_programs

# SQLite has one writer at a time, and a second connection would only poll for its turn.
CONNECTIONS = {"postgresql": 4, "sqlite": 1}
REPORT_EVERY_SECONDS = 0.5
SHOW_STACKS_AND_DIE = signal.SIGUSR1
_STDERR = 2

logger = logging.getLogger(__name__)


class Report(Enum):
    """What a runner tells the main process, with the agent's name or the run's id if it has one."""

    LOADING = auto()
    ALIVE = auto()  # the agents are loaded, and no code is keeping the GIL or the event loop
    BLOCKED = auto()  # in place of ALIVE, while code keeps the event loop
    BEGUN = auto()
    DONE = auto()
    DUE_AGAIN = auto()


def run_what_comes(holder: UUID, pipe: Connection) -> None:
    _prepare(pipe)
    sending, threads = threading.Lock(), event_loop.Threads()

    def report(what: Report, about: UUID | str | None = None) -> None:
        with sending, suppress(OSError):
            pipe.send((what, about))

    def keep_reporting() -> None:
        seen = None
        while True:
            before, seen = seen, event_loop.position()
            report(Report.BLOCKED if before == seen else Report.ALIVE, event_loop.run_on_the_loop())
            time.sleep(REPORT_EVERY_SECONDS)

    route_clients_here()
    load_all(fatal=pipe.recv(), before_each=partial(report, Report.LOADING))
    ignore_stop_signals()  # an agent may have set handlers of its own
    gc.freeze()
    gc.set_threshold(10_000)  # so that a collection is short
    threading.Thread(target=keep_reporting, name="reports", daemon=True).start()
    try:
        while sent := pipe.recv():
            threads.submit(work_on, *sent, holder, report)
    except (EOFError, OSError):  # the main process has gone
        kill_with_its_programs(os.getpid())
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
    os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
    cast(Any, sys.stdout).reconfigure(line_buffering=True)  # it is never flushed at exit
    allow_many_sockets()
