"""Hide secrets in messages that come a few characters at a time.

A chunk is held back for as long as it may hold the beginning of a secret, and no longer.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from approvals.values.secrets import MASK, Secrets

_STREAMED_FIELDS = ("content", "additional_kwargs", "tool_call_chunks")
_NOT_STREAMED = ("type", "id", "call_id", "index", "name", "role", "status")
_STARTS_A_VALUE = re.compile(r'["{\[\d-]|$')
_NEAR = 200  # how far before the end an unfinished name is looked for


@dataclass(eq=False)
class Chunk:
    """One of LangChain's message chunks as JSON. It is changed in place."""

    message: dict[str, Any]
    held_pieces: int = 0


class _Piece(NamedTuple):
    """A text in a chunk, which goes on at the same place in the next."""

    chunk: Chunk
    holder: Any
    key: Any


class _Span(NamedTuple):
    start: int
    end: int
    shown: str


class ChunkMask:
    def __init__(self, secrets: Secrets, names: Collection[str]) -> None:
        """Whatever is found is added to the secrets, so pass a copy."""
        self.secrets, self.names = secrets, names
        self._held: dict[Any, dict[Any, list[_Piece]]] = defaultdict(dict)  # by message and place

    def go_on_with(self, secrets: Secrets) -> None:
        """For when more have been stored. Those that were found here may not be among them yet."""
        for entry in self.secrets.entries[self.secrets.stored :]:
            if entry.role == "secret":
                secrets.learn(entry.value, entry.name)
        self.secrets = secrets

    def add(self, message: dict[str, Any]) -> Chunk:
        """The chunk may be shown once it has no held pieces."""
        chunk, held = Chunk(message), self._held[message.get("id")]
        for field in _STREAMED_FIELDS:
            for place, holder, key in _texts_in(message, field, ()):
                held.setdefault(place, []).append(_Piece(chunk, holder, key))
                chunk.held_pieces += 1
        is_whole = message.get("chunk_position", "last") == "last"
        for pieces in held.values():
            if pieces and (is_whole or pieces[-1].chunk is chunk):
                self._release(pieces, is_whole=is_whole)
        if is_whole:
            del self._held[message.get("id")]
        return chunk

    def finish(self) -> None:
        """No message goes on. One that was cut off may have stopped in the middle of a secret."""
        for pieces in (pieces for held in self._held.values() for pieces in held.values()):
            for piece in pieces:
                piece.chunk.held_pieces -= 1
                _rewrite(piece, "")
        self._held.clear()

    def _release(self, pieces: list[_Piece], *, is_whole: bool) -> None:
        texts = [piece.holder[piece.key] for piece in pieces]
        text, ends = "".join(texts), [0, *accumulate(map(len, texts))]
        spans, safe = self._spans_in(text, is_whole=is_whole)
        count = max(
            number
            for number, end in enumerate(ends)
            if end <= safe and not any(span.start < end < span.end for span in spans)
        )
        for piece, (start, end) in zip(pieces[:count], pairwise(ends), strict=False):
            piece.chunk.held_pieces -= 1
            if inside := [span for span in spans if span.start < end and span.end > start]:
                _rewrite(piece, _replaced(text, start, end, inside))
        del pieces[:count]

    def _spans_in(self, text: str, *, is_whole: bool) -> tuple[list[_Span], int]:
        """What to replace, and up to where more text can change nothing."""
        named, safe = self._named_values(text, is_whole=is_whole)
        self.secrets.hide(text)  # which learns its card numbers
        found = (
            _Span(start, end, self.secrets.hide(text[start:end]))
            for start, end in self.secrets.places_in(text)
            if not any(start < span.end and end > span.start for span in named)
        )
        spans = sorted([*named, *found])
        return spans, len(text) if is_whole else min(safe, self.secrets.unfinished_from(text))

    def _named_values(self, text: str, *, is_whole: bool) -> tuple[list[_Span], int]:
        """A model writes a tool's arguments as JSON, and perhaps its reply too."""
        keys = {json.dumps(name, ensure_ascii=False): name for name in self._all_names}
        if not keys:
            return [], len(text)
        spans: list[_Span] = []
        for found in re.finditer(rf"({'|'.join(map(re.escape, keys))})\s*:\s*", text):
            is_inside = spans and found.start() < spans[-1].end
            if is_inside or not _STARTS_A_VALUE.match(text, found.end()):
                continue
            value, end = _value_at(text, found.end())
            if not is_whole and (end == len(text) or text[end] in ".eE"):  # a number may go on
                return spans, found.start()
            shown = self.secrets.hide({keys[found[1]]: value}, self.names)[keys[found[1]]]
            said = json.dumps(shown or MASK, ensure_ascii=False)
            spans.append(_Span(found.start(), end, found[0] + said))
        tails = (
            at
            for at in range(max(0, len(text) - _NEAR), len(text))
            if text[at] == '"' and any(key.startswith(text[at:].rstrip()) for key in keys)
        )
        return spans, next(tails, len(text))

    @property
    def _all_names(self) -> set[str]:
        return self.secrets.names.union(self.names)


def _texts_in(holder: Any, key: Any, above: tuple[Any, ...]) -> Iterator[tuple[Any, Any, Any]]:
    value: Any = holder.get(key) if isinstance(holder, dict) else holder[key]
    is_item = isinstance(key, int) and isinstance(value, dict)
    place = (*above, str(value.get("index", key)) if is_item else key)
    if isinstance(value, str) and value and key not in _NOT_STREAMED:
        yield place, holder, key
    elif isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _texts_in(value, inner, place)


def _value_at(text: str, at: int) -> tuple[Any, int]:
    """With its end. One that is unfinished takes all the rest."""
    try:
        return json.JSONDecoder().raw_decode(text, at)
    except (ValueError, RecursionError):
        return None, len(text)


def _replaced(text: str, start: int, end: int, spans: list[_Span]) -> str:
    """A span's stand-in goes in the piece in which it begins."""
    parts = []
    for span in spans:
        parts += [text[start : span.start], span.shown] if span.start >= start else []
        start = span.end
    return "".join([*parts, text[start:end]])


def _rewrite(piece: _Piece, text: str) -> None:
    piece.holder[piece.key] = text
    message = piece.chunk.message
    # These repeat the chunk's text. Clients put a call together from `tool_call_chunks`.
    message.get("response_metadata", {}).pop("logprobs", None)
    for field in ("invalid_tool_calls", "tool_calls"):
        if message.get(field) and message.get("chunk_position") != "last":
            message[field] = []
