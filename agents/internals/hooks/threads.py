"""Where every tool is gated, so is one that a node hands to a thread.

A new thread starts with an empty context, in which a tool would not know that it is in a run.
"""

from concurrent.futures import ThreadPoolExecutor, thread
from contextvars import copy_context
from functools import partial
from threading import Thread
from typing import Any

from agents.internals.hooks.wrapping import wrap
from agents.sdk.executions import is_under_middleware
from agents.sdk.host import gate_if_open


def install() -> None:
    wrap(ThreadPoolExecutor, "submit", _submit)
    wrap(Thread, "start", _start)


def _submit(original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _gates_every_tool():
        function = partial(copy_context().run, function)
    return original(pool, function, *args, **kwargs)


def _start(original: Any, new: Any) -> None:
    # A pool's own thread goes on to work for others.
    if _gates_every_tool() and getattr(new, "_target", None) is not thread._worker:
        new.run = partial(copy_context().run, new.run)
    original(new)


def _gates_every_tool() -> bool:
    gate = gate_if_open()
    return gate is not None and (
        is_under_middleware() or bool(gate.run_host and gate.run_host.gates_every_tool)
    )
