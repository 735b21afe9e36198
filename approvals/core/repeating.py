"""Background work that must go on whatever fails."""

import logging
import threading
from collections.abc import Callable
from typing import Any

logger = logging.getLogger(__name__)


def repeat(step: Callable[[], float], stopping: threading.Event, retry_seconds: float = 1) -> None:
    """`step` returns the seconds until it is due again."""
    seconds: float = 0
    while not stopping.wait(seconds):
        try:
            seconds = step()
        except Exception:
            logger.exception("The worker's %s thread failed", threading.current_thread().name)
            seconds = retry_seconds


class ThreadsByKey:
    """At most one thread for each key, so that work which hangs holds up only itself."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.started: dict[Any, threading.Thread] = {}

    def alive(self) -> dict[Any, threading.Thread]:
        self.started = {key: thread for key, thread in self.started.items() if thread.is_alive()}
        return self.started

    def start(self, key: Any, work: Callable[[], None]) -> None:
        if key not in self.alive():
            self.started[key] = threading.Thread(target=work, name=self.name, daemon=True)
            self.started[key].start()
