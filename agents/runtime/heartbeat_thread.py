"""The thread in which a worker or a command says that it is alive, and sees who else is."""

import logging
import threading
import time
from contextlib import suppress
from datetime import datetime

from django.conf import settings
from django.db import Error

from approvals.core import heartbeats
from approvals.core.runs.holders import Holder

logger = logging.getLogger(__name__)


class HeartbeatThread(threading.Thread):
    def __init__(self, holder: Holder, *, is_worker: bool) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self.holder, self.is_worker = holder, is_worker
        self.swept_at: datetime | None = None
        self.stored_at = time.monotonic()
        self.stopping = threading.Event()

    def start(self) -> None:
        self.holder.start()
        super().start()

    def stop(self) -> None:
        self.stopping.set()
        if self.is_alive():
            self.join(timeout=2)  # the database may be gone
        self.holder.stop()

    def run(self) -> None:
        is_heard = self.is_worker or settings.HITL_PRODUCTION
        while not self.stopping.is_set():
            try:
                if is_heard:
                    self._beat()
                self.holder.free_runs_of_the_dead()
            except (Error, OSError) as error:
                logger.warning("The heartbeat could not be stored: %s", error)
                self.holder.forget_silences()
            self.stopping.wait(settings.HITL_BEAT_SECONDS)
        with suppress(Error):
            heartbeats.sign_off(self.holder.id)

    def _beat(self) -> None:
        heartbeats.beat(self.holder.id, self.swept_at, is_worker=self.is_worker)
        self.stored_at = time.monotonic()
        if self.is_worker:
            with suppress(OSError):  # in production the folder need not exist
                (settings.HITL_DATA_DIR / "heartbeat").touch()
