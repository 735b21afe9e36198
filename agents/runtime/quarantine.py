"""Find out which run kills a process that several share, by trying each suspect alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

SUSPECT_AFTER_CRASHES = 2
WAIT_SECONDS = 2


class Quarantine:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.at_work = 0
        self.reserved = False  # a suspect is at work, or waits for the others to finish

    @contextmanager
    def admit(self, crashes: int) -> Iterator[bool]:
        """Yields False if the run has to wait. The sweep brings it back."""
        is_suspect = crashes >= SUSPECT_AFTER_CRASHES
        if not self._enter(is_suspect):
            yield False
            return
        try:
            yield True
        finally:
            with self.changed:
                self.at_work -= 1
                self.reserved &= not is_suspect
                self.changed.notify_all()

    def _enter(self, is_suspect: bool) -> bool:
        with self.changed:
            if not self.changed.wait_for(lambda: not self.reserved, WAIT_SECONDS):
                return False
            if is_suspect:
                self.reserved = True
                if not self.changed.wait_for(lambda: not self.at_work, WAIT_SECONDS):
                    self.reserved = False
                    self.changed.notify_all()
                    return False
            self.at_work += 1
            return True
