"""Release 0.1 kept all agents' items in LangGraph's table `store`, with no note of who wrote them.

The upgrade moves them to a place of their own, encrypted, and each store of an agent from that
time starts with a copy.
"""

import json
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime

from agents.storage.store.database import Session, StoreDatabase
from agents.storage.store.rows import Row, insert

_POOL = "pool"
_ITEMS = "SELECT prefix, key, value, ttl_minutes, created_at, updated_at, expires_at FROM store"


def take_over(database: StoreDatabase, known_agents: Callable[[], Iterable[str]]) -> None:
    """The agents are noted now, so that one added later does not get the others' items."""
    with database.transaction("places") as session:
        if not session.has_table("store") or session.execute(
            "SELECT 1 FROM hitl_store_items LIMIT 1"
        ):
            return
        items = session.execute(_ITEMS)
        for prefix, key, stored, minutes, created, updated, expires in items:
            kind, value = database.serde.dumps_typed(
                json.loads(stored) if session.is_sqlite else stored
            )
            namespace, ttl = tuple(prefix.split(".")), minutes * 60 if minutes else None
            row = Row(_POOL, namespace, key, kind, value, _seconds(created), _seconds(updated), ttl)
            insert(session, row, _seconds(expires) if expires else None)
        for agent in set(known_agents()) - _noted_agents(session) if items else ():
            session.execute("INSERT INTO hitl_store_pooled_agents VALUES (?)", agent)
        if not session.has_table("store_vectors"):  # or a graph's own store shares the table
            session.execute("DELETE FROM store")


def was_used_by(session: Session, agents: Collection[str] | None) -> bool:
    noted = _noted_agents(session)
    return bool(noted if agents is None else noted.intersection(agents))


def copy_to(session: Session, place: str) -> None:
    columns = "namespace, key, value_type, value, created_at, updated_at"
    columns += ", ttl_seconds, expires_at, fields, embedded_by"
    session.execute(
        f"INSERT INTO hitl_store_items (place, {columns}) "
        f"SELECT CAST(? AS text), {columns} FROM hitl_store_items WHERE place = ?",
        place,
        _POOL,
    )


def _noted_agents(session: Session) -> set[str]:
    return {agent for (agent,) in session.execute("SELECT agent FROM hitl_store_pooled_agents")}


def _seconds(stored: datetime | str) -> float:
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
