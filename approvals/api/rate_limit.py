"""Count each token's requests by the minute: in Redis, for all web processes together.

A process also keeps its own count, which is all there is in embedded mode or while Redis fails.
Ninja's throttle would keep and rewrite a list of every request.
"""

import logging
import threading
import time
from functools import cache
from typing import Any

from django.conf import settings
from django.core.cache import caches
from kombu import Connection

from approvals.accounts.users import token_digest
from approvals.core.errors import TooOften

TIMEOUT_SECONDS = 0.25
RECONNECT_AFTER_SECONDS = 5
_KEEP_SECONDS = 120
_OPTIONS = {
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "socket_timeout": TIMEOUT_SECONDS,
    "health_check_interval": 0,  # a second round trip
    "max_connections": 1_000,  # it opens one for each thread that asks at the same moment
    "ack_emulation": False,
}

logger = logging.getLogger(__name__)


def count_request(token: str) -> None:
    minute, second = divmod(int(time.time()), 60)
    key = f"hitl:requests:{token_digest(token)}:{minute}"
    own_counts = caches["process"]
    own_counts.add(key, 0, timeout=_KEEP_SECONDS)
    count = own_counts.incr(key)
    if settings.CELERY_BROKER_URL.startswith("redis"):
        count = max(count, _shared_counts(settings.CELERY_BROKER_URL).add_one(key))
    if count > settings.HITL_REQUESTS_PER_MINUTE:
        raise TooOften(60 - second)


class SharedCounts:
    def __init__(self, url: str) -> None:
        self.url, self.lock = url, threading.Lock()
        self.client: Any = None
        self.retry_at: float | None = None  # set while Redis fails

    def add_one(self, key: str) -> int:
        """The new count, or 0 if Redis cannot give it."""
        if not self._may_ask():
            return 0
        try:
            client = self.client = self.client or self._connect()
            count, _ = (
                client.pipeline(transaction=False).incr(key).expire(key, _KEEP_SECONDS).execute()
            )
        except Exception as error:  # kombu, redis and ssl each have their own
            if self.retry_at is None:
                cause = f"{type(error).__name__}: {str(error).replace(key, '…')}"
                logger.warning("Until Redis is back, each process counts requests alone. %s", cause)
            # After a failover, only a new connection reaches the new primary.
            self.client, self.retry_at = None, time.monotonic() + RECONNECT_AFTER_SECONDS
            return 0
        self.retry_at = None
        return int(count)

    def _may_ask(self) -> bool:
        """While Redis fails, one request tries it now and then, and no other waits."""
        with self.lock:
            if self.retry_at is None:
                return True
            if is_due := time.monotonic() >= self.retry_at:
                self.retry_at = time.monotonic() + RECONNECT_AFTER_SECONDS
            return is_due

    def _connect(self) -> Any:
        """Through kombu, so that the URL and its certificate are read exactly as for the broker."""
        broker: Any = Connection(self.url, transport_options=_OPTIONS)
        with broker:
            return broker.ensure_connection(max_retries=0).default_channel.client


_shared_counts = cache(SharedCounts)
