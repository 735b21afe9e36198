"""Replace secrets by references, and references by secrets.

What is stored for people to read holds `••••••••` where a conversation's first secret stood,
`••••••••²` for its second, and so on. `reveal(hide(value))` is always exactly `value`. So each way
of spelling a secret has its own number, and so has text that merely looks like a reference.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from approvals.values.secret_search import SHORTEST, Found, Search, cards_in, squeezed
from approvals.values.text import as_text

MASK = "••••••••"
HIDDEN = "[hidden]"  # in text that only mentions a secret, and can never be made to give it back
RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
CREDENTIAL_NAME = re.compile(
    r"(token|secret|password|passwd|passphrase|authorization|cookie|credentials?|jwt"
    r"|(api|access|private|secret)[-_]?keys?)$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(f"({MASK}[{RAISED_DIGITS}]*)")
_LIKE_A_REFERENCE = re.compile(f"{MASK}[•{RAISED_DIGITS}]*")
_RAISED = str.maketrans("0123456789", RAISED_DIGITS)
# A card's last four digits are part of its reference: changing them would give a wrong card.
_WITH_ITS_DIGITS = re.compile(f"{MASK}[{RAISED_DIGITS}]*[0-9]*|•{{5,}}")
_FIELD_NAME = re.compile("[a-z_]+")
_SHORTEST_AS_A_FIELD = 8
_OUR_FIELDS = ("messages", "tool_calls", "tool_call_id", "happened", "question", "properties")
_OF_A_SCHEMA = ("type", "format", "required", "$ref")
MISPLACED = (
    "A masked secret can stay in its field, or be replaced whole. It cannot be copied, moved to "
    "another field or changed in part."
)


class Entry(NamedTuple):
    # A "card" keeps its last four digits in sight. A "spelling" is one way that a secret was
    # written, such as with spaces, and is kept only so that it can be given back exactly.
    role: Literal["secret", "card", "spelling"]
    value: Any
    name: str = ""  # the key that it was first found under


class Secrets:
    """Those of one conversation. Hiding may add some, which the caller then has to store."""

    def __init__(self, stored: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.names: set[str] = set()
        self._by_reference: dict[str, Entry] = {}
        self._by_value: dict[Any, str] = {}
        self._cards: set[str] = set()
        self._cached_search: Search | None = None
        for entry in stored:
            self._add(entry)
        self.stored = len(self.entries)

    def copy(self) -> "Secrets":
        other = Secrets(self.entries)
        other.stored, other._cached_search = self.stored, self._cached_search
        return other

    def learn(self, value: Any, name: str = "") -> None:
        if _key_of(value) not in self._by_value and not self._is_known_card(value):
            self._add(Entry("secret", value, name))

    def hide(
        self,
        value: Any,
        names: Iterable[str] = (),
        *,
        known: Iterable[Any] = (),
        find_cards: bool = True,
        has_references: bool = False,
        by_name: bool = True,
    ) -> Any:
        """Whatever stands under one of the `names`, at any depth, is a secret from now on.

        So are the `known` values. `has_references` is for a value that has been hidden before, or
        edited since. `by_name=False` is for one whose keys are not data, such as a schema.
        """
        names = self.names.union(names) if by_name else set()
        real = self.reveal if has_references else lambda found: found
        for name, found in under(names, value):
            self.learn(real(found), name)
        for found in known:
            self.learn(real(found))
        texts = _texts(value, keys=True) if find_cards else ()
        cards = [card for text in texts for card in cards_in(text)]
        for card in [card for card in cards if not self._is_all_secret(card)]:
            self._entry_for(card, "card")
        return self._hidden(value, names if by_name else None, has_references)

    def reveal(self, value: Any) -> Any:
        def real(reference: str) -> Any:
            if (entry := self._by_reference.get(reference)) is None:
                return reference
            return entry.value[:-4] if entry.role == "card" else deepcopy(entry.value)

        def revealed(text: str) -> Any:
            if text in self._by_reference:  # the secret may be a number or an object
                return real(text)
            return _REFERENCE.sub(lambda found: as_text(real(found[0])), text)

        return _with_texts(value, revealed) if self.entries else value

    def blank(self, value: Any, mark: str = MASK) -> Any:
        """For text that nothing will reveal, such as a log line. It adds no secret."""
        return _with_texts(
            value, lambda text: _replaced(text, self._search.find(text), lambda *_: mark)
        )

    def places_in(self, text: str) -> list[tuple[int, int]]:
        return [(start, end) for start, end, _ in self._search.find(text)]

    def unfinished_from(self, text: str) -> int:
        """For a text that goes on: from where more of it could make a secret."""
        return self._search.unfinished_from(text)

    def _hidden(self, value: Any, names: set[str] | None, has_references: bool) -> Any:
        def hidden(item: Any) -> Any:
            if isinstance(item, str):
                parts = _REFERENCE.split(item) if has_references else [item]
                parts[::2] = map(self._hide_text, parts[::2])
                return "".join(parts)
            if isinstance(item, dict):
                return dict(hidden_pair(key, part) for key, part in item.items())
            if isinstance(item, list):
                return [hidden(part) for part in item]
            is_number = self.entries and type(item) in (int, float)
            return self._whole(item) if is_number and self._is_all_secret(str(item)) else item

        def hidden_pair(key: Any, part: Any) -> tuple[Any, Any]:
            if names and key in names and part is not None:
                return key, self._whole(self.reveal(part) if has_references else part)
            if names is None and key in _OF_A_SCHEMA and not isinstance(part, dict):
                return key, part  # the password "string" must not break a form
            return key if self._stays(key, names or ()) else hidden(key), hidden(part)

        return hidden(value)

    @property
    def _search(self) -> Search:
        if self._cached_search is None:
            secrets = [entry.value for entry in self.entries if entry.role == "secret"]
            self._cached_search = Search(_texts(secrets), self._cards)
        return self._cached_search

    def _add(self, entry: Entry) -> str:
        self.entries.append(entry)
        reference = MASK + (str(len(self.entries)).translate(_RAISED) if self.entries[1:2] else "")
        self._by_reference[reference] = entry
        self._by_value[_key_of(entry.value)] = reference + (
            entry.value[-4:] if entry.role == "card" else ""
        )
        self.names |= {entry.name} - {""}
        if entry.role == "secret" or (
            entry.role == "card" and squeezed(entry.value) not in self._cards
        ):
            self._cached_search = None
        if entry.role == "card":
            self._cards.add(squeezed(entry.value))
        return self._by_value[_key_of(entry.value)]

    def _entry_for(self, value: Any, role: Literal["card", "spelling"]) -> str:
        return self._by_value.get(_key_of(value)) or self._add(Entry(role, value))

    def _whole(self, value: Any) -> str:
        return self._entry_for(value, "card" if self._is_known_card(value) else "spelling")

    def _is_known_card(self, value: Any) -> bool:
        is_card = isinstance(value, str) and len(value) < 40 and squeezed(value) in self._cards
        return is_card and value[-1].isdigit()

    def _stays(self, key: Any, names: Collection[str]) -> bool:
        """A field keeps its name, or the password "content" would take every message apart."""
        if not isinstance(key, str) or key in names or key in _OUR_FIELDS:
            return True
        is_secret = len(key) >= _SHORTEST_AS_A_FIELD and key in self._by_value
        return bool(_FIELD_NAME.fullmatch(key)) and not is_secret

    def _is_all_secret(self, text: str) -> bool:
        return any((start, end) == (0, len(text)) for start, end, _ in self._search.find(text))

    def _hide_text(self, text: str) -> str:
        if len(text) >= SHORTEST and text in self._by_value:
            return self._by_value[text]
        found = [Found(*like.span(), False) for like in _LIKE_A_REFERENCE.finditer(text)]
        spans = _with_neighbours(text, sorted([*found, *self._search.find(text)]))
        return _replaced(
            text,
            spans,
            lambda part, is_card: self._entry_for(part, "card" if is_card else "spelling"),
        )


def under(names: Collection[str], value: Any) -> Iterator[tuple[str, Any]]:
    """What stands under any of these keys, at any depth."""
    if names and isinstance(value, dict):
        for key, item in value.items():
            yield from [(key, item)] if key in names and item is not None else under(names, item)
    elif names and isinstance(value, list):
        for item in value:
            yield from under(names, item)


def has_reference(value: Any) -> bool:
    return any(MASK in text for text in _texts(value, keys=True))


def without_references(text: str) -> str:
    return _LIKE_A_REFERENCE.sub(HIDDEN, text)


def misplaced_reference(edited: Any, stored: Any, names: Collection[str]) -> str | None:
    """The field in which an edit has added or damaged a reference, if there is one.

    Without this check, a reviewer could put a card that they cannot see into a mail to themselves.
    """
    kept = {as_text(found) for _, found in under(names, stored)}
    for name, found in under(names, edited):
        if "•" in (text := as_text(found)) and text not in kept:
            return name
    added = Counter(_places(edited)) - Counter(_places(stored))
    return next((".".join(place) for place, _ in added), None)


def references_in(value: Any) -> set[str]:
    return {reference for _, reference in _places(value)}


def _places(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each reference with the keys above it. A list's items may change places."""
    if isinstance(value, str):
        yield from ((place, reference) for reference in _WITH_ITS_DIGITS.findall(value))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (*_places(key, place), *_places(item, (*place, key)))
    elif isinstance(value, list):
        for item in value:
            yield from _places(item, place)


def _with_neighbours(text: str, spans: list[Found]) -> list[Found]:
    """A bullet before a reference, or a raised digit after it, would change how it is read."""
    grown: list[Found] = []
    for start, end, is_card in spans:
        reached = grown[-1].end if grown else 0
        while start > reached and text[start - 1] == "•":
            start -= 1
        end = max(end, reached)
        while text[end : end + 1] and text[end] in f"•{RAISED_DIGITS}":
            end, is_card = end + 1, False
        if start < reached:
            start, is_card = grown.pop().start, False
        grown.append(Found(start, end, is_card))
    return grown


def _replaced(text: str, spans: Iterable[Found], by: Callable[[str, bool], str]) -> str:
    parts, at = [], 0
    for start, end, is_card in spans:
        parts += [text[at:start], by(text[start:end], is_card)]
        at = end
    return "".join([*parts, text[at:]])


def _with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {_with_texts(k, change): _with_texts(item, change) for k, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _texts(value: Any, *, keys: bool = False) -> Iterator[str]:
    """Every text and number in the value."""
    if isinstance(value, dict):
        value = [*(value if keys else ()), *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, keys=keys)
    elif isinstance(value, str) or type(value) in (int, float):
        yield str(value)


def _key_of(value: Any) -> Any:
    return value if isinstance(value, str) else (json.dumps(value),)
