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
