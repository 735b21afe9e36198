"""The index that a store object or `langgraph.json` asks for."""

from dataclasses import replace
from functools import cache
from typing import Any

from langgraph.store.base import ensure_embeddings
from langgraph.store.memory import InMemoryStore

from agents.loading.importing import LoadError, import_object
from agents.loading.manifest import AgentEntry
from agents.loading.store_settings import IndexSettings
from agents.storage.store.index import Index


def index_of_store(store: InMemoryStore) -> Index | None:
    if not (given := store.index_config):
        return None
    name = _name_of(given["embed"])
    return Index(name, lambda: store.embeddings, given.get("dims"), given.get("fields"))


def index_of_project(entry: AgentEntry) -> Index | None:
    if not (given := entry.store.index):
        return None
    # The agent's load has set the project's variables and paths. The rest is the same for all.
    return _index(given, AgentEntry("store.index", given.embed, entry.manifest))


@cache
def _index(given: IndexSettings, entry: AgentEntry) -> Index:
    return Index(given.embed, lambda: _load_model(entry), given.dims, given.fields)


def _load_model(entry: AgentEntry) -> Any:
    source, colon, _ = entry.target.partition(":")
    try:
        if colon and "." in source:  # no provider's name has one
            return import_object(replace(entry, target=entry.target.replace("\\", "/")))
        return ensure_embeddings(entry.target)
    except Exception as error:
        raise LoadError(f"store.index.embed in langgraph.json cannot be loaded. {error}") from error


def _name_of(embed: Any) -> str:
    if isinstance(embed, str):
        return embed
    model = getattr(embed, "model", None) or getattr(embed, "model_name", None)
    kind = getattr(embed, "__qualname__", type(embed).__qualname__)
    return f"{kind} {model}" if isinstance(model, str) else kind
