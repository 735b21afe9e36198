"""Which rows belong to a store object.

An object has no name that outlasts its process. So an item is filed under the place of the graph
that wrote it, which is an agent and a subgraph's path, and a store reads every place that holds
the same object. Listing more agents, or in another order, then moves nothing.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass

from agents.storage.store import pooled_items
from agents.storage.store.database import Session, StoreDatabase, placeholders

_NOTE = (
    "INSERT INTO hitl_store_places VALUES (?, ?) "
    "ON CONFLICT (place) DO UPDATE SET shares = excluded.shares"
)


def place_of(agent: str, path: str) -> str:
    return json.dumps([agent, path])


@dataclass(frozen=True)
class Places:
    own: str
    holders: Collection[str]  # of this object, `own` among them
    loaded: Collection[str] = ()  # of any store object
    # Those that would have had release 0.1's one store in place of this. None stands for all.
    pooled_agents: Collection[str] | None = None

    def to_read(self, database: StoreDatabase) -> list[str]:
        with database.session() as session:
            noted = self._noted(session)
        if any(noted.get(place) != self._including_former(noted) for place in self.holders):
            with database.transaction("places") as session:
                noted = self._noted(session)
                if not noted and pooled_items.was_used_by(session, self.pooled_agents):
                    pooled_items.copy_to(session, self.own)
                for place in self.holders:
                    session.execute(_NOTE, place, json.dumps(self._including_former(noted)))
        return self._including_former(noted)

    def _noted(self, session: Session) -> dict[str, list[str]]:
        holders = list(self.holders)
        sql = f"SELECT * FROM hitl_store_places WHERE place IN ({placeholders(holders)})"
        return {place: json.loads(shares) for place, shares in session.execute(sql, *holders)}

    def _including_former(self, noted: dict[str, list[str]]) -> list[str]:
        """What an agent wrote stays in the store when it is removed, or fails to load."""
        gone = {place for shares in noted.values() for place in shares if place not in self.loaded}
        return sorted({*self.holders, *gone})


SHARED = Places("shared", ["shared"])
