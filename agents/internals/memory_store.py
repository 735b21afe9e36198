"""What an InMemoryStore holds, read without its methods."""

from langgraph.store.base import Item
from langgraph.store.memory import InMemoryStore


def items_in(store: InMemoryStore) -> dict[tuple[str, ...], dict[str, Item]]:
    """By namespace, then by key."""
    return store._data


def vectors_in(store: InMemoryStore, item: Item) -> dict[str, list[float]]:
    """By the field that was embedded."""
    return store._vectors.get(item.namespace, {}).get(item.key, {})
