"""Delete expired items. Reads already pass them over."""

import time

from agents.loading.manifest import list_agents
from agents.storage.databases import store_database

USUAL_MINUTES = 5.0


def delete_expired() -> float:
    """Returns the seconds until it is due again."""
    asked = (entry.store.ttl.sweep_interval_minutes for entry in list_agents().values())
    with store_database().transaction("expiry") as session:
        session.execute("DELETE FROM hitl_store_items WHERE expires_at <= ?", time.time())
    return 60 * min(filter(None, asked), default=USUAL_MINUTES)
