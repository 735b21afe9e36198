"""The items that a program put in its InMemoryStore before any run.

They stay in memory, beneath the stored ones. Copied to the database, those with random keys would
multiply at each restart, and a change to one in the code would never take effect.
"""

import numpy as np
from langgraph.store.base import Item
from langgraph.store.memory import InMemoryStore

from agents.internals.memory_store import items_in, vectors_in
from agents.storage.store.index import Index, Loop, Vectors
from agents.storage.store.rows import Namespace


class StartingItems:
    """Reads the store's private dicts, because in a run its methods lead to the database."""

    def __init__(self, store: InMemoryStore | None) -> None:
        self._store = store or InMemoryStore()

    def get(self, namespace: Namespace, key: str) -> Item | None:
        return items_in(self._store).get(namespace, {}).get(key)

    def under(self, prefix: Namespace) -> list[Item]:
        return [
            item
            for namespace, items in list(items_in(self._store).items())
            if namespace[: len(prefix)] == prefix
            for item in list(items.values())
        ]

    def vectors_of(self, items: list[Item], index: Index, loop: Loop) -> list[Vectors]:
        if not self._store.index_config:
            texts = [index.texts_of(item.value, None) for item in items]
            return index.embed_starting_items(texts, loop)
        made = (vectors_in(self._store, item) for item in items)
        return [np.array(list(by_field.values()), np.float32) for by_field in made]
