"""Release 0.1 kept all agents' items in LangGraph's table `store`, with no note of who wrote them.

So each store of an agent from that time starts with a copy. The table itself is only read.
"""

import json
import time
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime

from langgraph.checkpoint.serde.base import SerializerProtocol

from agents.checkpoints.store.database import Session, StoreDatabase
from agents.checkpoints.store.rows import Row, insert

_ITEMS = "SELECT prefix, key, value, ttl_minutes, created_at, updated_at, expires_at FROM store"


def note_agents(database: StoreDatabase, known_agents: Callable[[], Iterable[str]]) -> None:
    """At the upgrade, so that an agent added later does not get the others' items."""
    with database.transaction("places") as session:
        has_items = session.has_table("store") and session.execute("SELECT 1 FROM store LIMIT 1")
        if has_items and not _noted_agents(session):
            for agent in set(known_agents()):
                session.execute("INSERT INTO hitl_store_pooled_agents VALUES (?)", agent)


def was_used_by(session: Session, agents: Collection[str] | None) -> bool:
    noted = _noted_agents(session)
    return bool(noted if agents is None else noted.intersection(agents))


def copy_to(session: Session, place: str, serde: SerializerProtocol) -> None:
    if not session.has_table("store"):
        return
    for prefix, key, stored, minutes, created, updated, expires in session.execute(_ITEMS):
        expires_at = _seconds(expires) if expires else None
        if expires_at is None or expires_at > time.time():
            kind, value = serde.dumps_typed(json.loads(stored) if session.is_sqlite else stored)
            namespace, ttl = tuple(prefix.split(".")), minutes * 60 if minutes else None
            row = Row(place, namespace, key, kind, value, _seconds(created), _seconds(updated), ttl)
            insert(session, row, expires_at)


def _noted_agents(session: Session) -> set[str]:
    return {agent for (agent,) in session.execute("SELECT agent FROM hitl_store_pooled_agents")}


def _seconds(stored: datetime | str) -> float:
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
