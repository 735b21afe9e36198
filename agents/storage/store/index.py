"""Turn items into vectors, and compare them with a query's."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np
from django.utils.functional import cached_property
from langchain_core.embeddings import Embeddings
from langgraph.store.base import ensure_embeddings, get_text_at_path
from langgraph.store.memory import InMemoryStore
from numpy.typing import NDArray

from agents.event_loop import run_async
from agents.loading.importing import LoadError, import_object
from agents.loading.manifest import AgentEntry, IndexSettings

Loop = asyncio.AbstractEventLoop | None
Vectors = NDArray[np.float32]

_TEXTS_A_CALL = 96  # the most that every common provider takes


class Index:
    """`name` tells one model's vectors from another's. The model is made on first use."""

    def __init__(
        self, name: str, embed: Callable[[], Any], dims: int | None, fields: Sequence[str] | None
    ) -> None:
        self._embed, self.dims, self.fields = embed, dims, list(fields or ["$"])
        self.signature = json.dumps([name, dims, self.fields])
        self._of_starting_texts: dict[tuple[str, ...], Vectors] = {}

    @cached_property
    def _model(self) -> Embeddings:
        return ensure_embeddings(self._embed())

    def texts_of(self, value: Any, fields: list[str] | Literal[False] | None) -> tuple[str, ...]:
        if fields is False:
            return ()
        if isinstance(value, str):
            return (value,)
        paths = self.fields if fields is None else fields
        return tuple(text for path in paths for text in get_text_at_path(value, path))

    def embed_items(self, items: Sequence[tuple[str, ...]], loop: Loop) -> list[Vectors]:
        """For each item, a vector for each of its texts."""
        texts = list(dict.fromkeys(text for item in items for text in item))
        vectors: dict[str, Vectors] = {}
        for start in range(0, len(texts), _TEXTS_A_CALL):
            some = texts[start : start + _TEXTS_A_CALL]
            made = self._call("embed_documents", some, loop)
            vectors.update(zip(some, map(self._checked, made), strict=True))
        return [np.array([vectors[text] for text in item], np.float32) for item in items]

    def embed_starting_items(self, items: Sequence[tuple[str, ...]], loop: Loop) -> list[Vectors]:
        """These have no row to keep their vectors in."""
        known = self._of_starting_texts
        new = [item for item in items if item not in known]
        known.update(zip(new, self.embed_items(new, loop), strict=True))
        return [known[item] for item in items]

    def embed_query(self, query: str, loop: Loop) -> Vectors:
        return self._checked(self._call("embed_query", query, loop))

    def _call(self, method: str, argument: Any, loop: Loop) -> Any:
        if not hasattr(self._model, "afunc"):
            return getattr(self._model, method)(argument)
        # An async function may hold a client that belongs to the graph's event loop.
        call = getattr(self._model, f"a{method}")(argument)
        return asyncio.run_coroutine_threadsafe(call, loop).result() if loop else run_async(call)

    def _checked(self, vector: Sequence[float]) -> Vectors:
        if self.dims and len(vector) != self.dims:
            raise ValueError(
                f"The store's index has dims {self.dims}, but its model gave {len(vector)} numbers."
            )
        return np.array(vector, np.float32)


def similarity(query: Vectors, item: Vectors) -> float | None:
    """The cosine of the item's nearest text, or None if it has no text."""
    if not item.size:
        return None
    vectors = item.reshape(-1, len(query))
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query)
    return float((vectors @ query / np.where(lengths, lengths, 1)).max())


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
