import time
from functools import partial
from typing import Any

from celery.worker.consumer import Consumer

RECONNECT_EVERY_SECONDS = 2


class PromptConsumer(Consumer):
    """Celery backs off to 30 seconds while the broker is down, and has no setting for that."""

    def ensure_connected(self, conn: Any) -> Any:
        ensure = partial(conn.ensure_connection, interval_max=RECONNECT_EVERY_SECONDS)
        conn.ensure_connection = ensure
        return super().ensure_connected(conn)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        """A Redis that has become a replica takes connections, so Celery would try without rest."""
        super().on_connection_error_after_connected(exc)
        time.sleep(RECONNECT_EVERY_SECONDS / 2)
