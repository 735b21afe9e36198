"""Calls that a node hands to threads.

A new thread starts with an empty context, in which a tool would not know that it is in a run. So
where every tool is gated, the context goes with it.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, thread
from contextvars import copy_context
from functools import partial
from threading import Thread
from typing import Any

from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.errors import GraphInterrupt

from agents.internals.hooks.wrapping import wrap
from agents.sdk.executions import is_under_middleware
from agents.sdk.host import gate_if_open
from agents.sdk.visits import Pause


def install() -> None:
    wrap(ThreadPoolExecutor, "submit", _submit)
    wrap(Thread, "start", _start)
    wrap(ContextThreadPoolExecutor, "map", _map)


def _submit(original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _gates_every_tool():
        function = partial(copy_context().run, function)
    return original(pool, function, *args, **kwargs)


def _start(original: Any, new: Any) -> None:
    # A pool's own thread goes on to work for others.
    if _gates_every_tool() and getattr(new, "_target", None) is not thread._worker:
        new.run = partial(copy_context().run, new.run)
    original(new)


def _map(original: Any, pool: Any, function: Any, *iterables: Any, **options: Any) -> Any:
    if options or gate_if_open() is None:
        return original(pool, function, *iterables, **options)
    return _results([pool.submit(function, *args) for args in zip(*iterables, strict=False)])


def _results(calls: list[Future[Any]]) -> Iterator[Any]:
    """As `Executor.map`, but a pause cancels nothing, or chance would say who gets a review."""
    try:
        for call in calls:
            yield call.result()
    except (Pause, GraphInterrupt):
        raise
    except BaseException:
        for call in calls:
            call.cancel()
        raise


def _gates_every_tool() -> bool:
    gate = gate_if_open()
    return gate is not None and (
        is_under_middleware() or bool(gate.run_host and gate.run_host.gates_every_tool)
    )
