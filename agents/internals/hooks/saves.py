"""Call the host's saver on the graph's own thread.

LangGraph starts threads for its saves and then waits for them. Most of ours only note some rows.
"""

from concurrent.futures import Executor, Future
from typing import Any

from langgraph.pregel._executor import BackgroundExecutor

from agents.internals.hooks.wrapping import wrap
from agents.sdk.host import RunHost, done_now, gate_if_open


def install() -> None:
    wrap(BackgroundExecutor, "__init__", _init)


def _init(original: Any, background: Any, *args: Any, **kwargs: Any) -> None:
    original(background, *args, **kwargs)
    if (gate := gate_if_open()) and gate.run_host:
        background.executor = _SavesAtOnce(background.executor, gate.run_host)


class _SavesAtOnce(Executor):
    def __init__(self, threads: Executor, host: RunHost) -> None:
        self.threads, self.host = threads, host

    def submit(self, run: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        owner = getattr(args[0], "__self__", None)  # the saver, or the loop that has it
        saver = getattr(owner, "checkpointer", owner)
        if saver is not None and self.host.keeps(saver):
            return done_now(run, *args, **kwargs)
        return self.threads.submit(run, *args, **kwargs)
