"""Stop a graph that hangs, and win back the worker that it occupies."""

import ctypes
import faulthandler
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Any, cast

from django.conf import settings
from django.db import connections

from approvals.core.locks import Lease, LeaseLost
from approvals.core.runs import leases

GRACE_SECONDS = 5
_STDERR = 2

Work = Callable[[], None]
TimeLimit = Callable[[Work, Lease], None]

logger = logging.getLogger(__name__)


class _Overdue(BaseException):
    """Not an Exception, which the graph might catch."""


def unlimited(work: Work, lease: Lease) -> None:
    """For the terminal, where a person is watching."""
    work()


def in_own_process(work: Work, lease: Lease) -> None:
    """The process has only this run, so it ends itself and the pool starts another."""

    def give_up() -> None:
        try:
            _fail(lease)
        finally:
            os._exit(1)

    timer = threading.Timer(settings.HITL_TIME_LIMIT, copy_context().run, [give_up])
    timer.start()
    # Code that never lets go of the GIL would starve the timer. This watchdog needs no GIL.
    last_resort = settings.HITL_TIME_LIMIT + GRACE_SECONDS
    faulthandler.dump_traceback_later(last_resort, exit=True, file=_STDERR)
    try:
        work()
    finally:
        timer.cancel()
        timer.join()
        faulthandler.cancel_dump_traceback_later()


def in_shared_process(work: Work, lease: Lease) -> None:
    """A thread cannot be killed, so the graph gets one that can be left behind.

    With its lease void and its checkpoints closed, it can start no action and store nothing.
    """
    outcome: Future[None] = Future()

    def work_apart() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            connections.close_all()

    thread = threading.Thread(target=copy_context().run, args=[work_apart], daemon=True)
    thread.start()
    thread.join(settings.HITL_TIME_LIMIT)
    if outcome.done():
        outcome.result()
        return
    _fail(lease)
    # This ends a busy loop, which would slow every other thread. A blocked call notices later.
    ident = ctypes.c_ulong(cast(int, thread.ident))
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(_Overdue))
    thread.join(1)
    # On its way out, Python would wait for the threads of LangGraph's pools.
    cast(Any, threading)._register_atexit(os._exit, 0)


def _fail(lease: Lease) -> None:
    error = (
        f"The graph worked for over {settings.HITL_TIME_LIMIT:,} seconds without pausing or "
        "ending, so it was stopped. If it needs longer, raise HITL_TIME_LIMIT and retry."
    )
    logger.warning("%s", error)
    with suppress(LeaseLost):
        leases.fail(lease, error)
