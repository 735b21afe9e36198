"""Hide the arguments that a tool marks secret, wherever they turn up."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "••••••••"
# Shorter values are hidden only under their own name: "12" would blank half of any page.
SHORTEST_HIDDEN_IN_TEXT = 4
# Such a key stays as it is: the password "content" must not take every message apart.
_FIELD_NAME = re.compile("[a-z_]+")


@dataclass(frozen=True)
class Secrets:
    names: frozenset[str] = frozenset()
    values: frozenset[str] = frozenset()

    @classmethod
    def from_json(cls, stored: Mapping[str, list[str]]) -> "Secrets":
        return cls(frozenset(stored.get("names", ())), frozenset(stored.get("values", ())))

    def to_json(self) -> dict[str, list[str]]:
        return {"names": sorted(self.names), "values": sorted(self.values)} if self.names else {}

    def including(self, names: Iterable[str], args: Any) -> "Secrets":
        names = frozenset(names)
        texts = {text for _, found in _under(names, args) for text in _texts(found)}
        long_enough = {text for text in texts if len(text) >= SHORTEST_HIDDEN_IN_TEXT}
        return Secrets(self.names | names, self.values | long_enough)

    @classmethod
    def found_in(cls, value: Any, names: frozenset[str]) -> "Secrets":
        """Those of the names that are keys somewhere in the value, and what they hold."""
        return cls().including({name for name, _ in _under(names, value)}, value)

    def __or__(self, other: "Secrets") -> "Secrets":
        return Secrets(self.names | other.names, self.values | other.values)

    @cached_property
    def spellings(self) -> frozenset[str]:
        """Twice over, as when an error message quotes JSON."""
        once = {spelled for value in self.values for spelled in spellings_of(value)}
        return frozenset(spelled for value in once for spelled in spellings_of(value))

    def mask(self, value: Any) -> Any:
        if not self.names:
            return value
        if isinstance(value, dict):
            shown: dict[Any, Any] = {}
            for key, item in value.items():
                is_secret = key in self.names and item is not None
                shown[self._shown_key(key, shown)] = MASK if is_secret else self.mask(item)
            return shown
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        if isinstance(value, str):
            return self._pattern.sub(MASK, value) if self.values else value
        return MASK if str(value) in self.values else value

    def _shown_key(self, key: Any, taken: Collection[Any]) -> Any:
        if key in self.names or _FIELD_NAME.fullmatch(str(key)):
            return key
        shown = self.mask(key)
        return f"{shown} ({len(taken) + 1})" if shown in taken else shown

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self.spellings, key=len, reverse=True))))


def spellings_of(text: str) -> set[str]:
    """As it is, and as JSON, repr() and addresses write it, and on one line."""
    quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    as_bytes = text.encode(errors="replace")
    in_address = (quote(as_bytes), quote(as_bytes, safe=""), quote_plus(as_bytes))
    on_one_line = " ".join(text.split())
    plain = {text, on_one_line} if len(on_one_line) >= SHORTEST_HIDDEN_IN_TEXT else {text}
    return {*plain, *(spelled[1:-1] for spelled in quoted), *in_address}


def _under(names: frozenset[str], value: Any) -> Iterator[tuple[str, Any]]:
    if not names:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [(key, item)] if key in names else _under(names, item)
    elif isinstance(value, list):
        for item in value:
            yield from _under(names, item)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
