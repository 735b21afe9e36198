"""Delete expired items. Reads already pass them over."""

import logging
import threading
import time

from agents.loading.manifest import list_agents
from agents.storage.databases import store_database

USUAL_MINUTES = 5.0

logger = logging.getLogger(__name__)


def keep_deleting_expired(stopping: threading.Event) -> None:
    minutes = USUAL_MINUTES
    while True:
        try:
            asked = (entry.store.ttl.sweep_interval_minutes for entry in list_agents().values())
            minutes = min(filter(None, asked), default=USUAL_MINUTES)
            with store_database().transaction("expiry") as session:
                session.execute("DELETE FROM hitl_store_items WHERE expires_at <= ?", time.time())
        except Exception as error:
            logger.warning("The store's expired items could not be deleted: %s", error)
        if stopping.wait(minutes * 60):
            return
