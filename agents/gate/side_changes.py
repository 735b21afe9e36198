"""What a tool changes besides returning. A replay skips the tool, so it makes these for it.

`refund(order)` may set `order["refunded"]`, and Deep Agents' `write_file` writes straight to the
graph's state. Without them a replayed node would go on as if the call had not been made.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from agents.gate.identity import data_in
from agents.gate.lasting import is_from_a_library
from agents.gate.visits import short_hash
from agents.plain_json import attributes_of, fields_of

_MAX_DEPTH = 60
_ABSENT = object()

# These are stored, so they are plain tuples. A change is a path, a fingerprint of what was there,
# and a list of the new value, which is empty if the old one was removed.
Change = tuple[list[Any], str, list[Any]]
SideChanges = tuple[list[tuple[str, Any]], list[Change]]  # with the writes to the state first


class Snapshot:
    """The parts of a value, and theirs, before a tool has run."""

    def __init__(self, value: Any, seen: set[int] | None = None, depth: int = 0) -> None:
        seen = set() if seen is None else seen
        parts = None if id(value) in seen or depth > _MAX_DEPTH else _parts(value)
        seen.add(id(value))
        self.value, self.parts = value, parts
        self.inside = {k: Snapshot(v, seen, depth + 1) for k, v in (parts or {}).items()}

    def changes(self, is_shared: Callable[[Any], object]) -> list[Change]:
        """What outlasts the node keeps its changes by itself."""
        found = [] if self.parts is None else list(self._changes(self.parts, is_shared))
        return [] if found and is_shared(self.value) else found

    def _changes(self, old: dict[Any, Any], is_shared: Callable[[Any], object]) -> Iterator[Change]:
        now = _parts(self.value) or {}
        for key, part in now.items():
            if part is old.get(key, _ABSENT) or (type(self.value) is set and part == old[key]):
                for path, was, new in self.inside[key].changes(is_shared):
                    yield [key, *path], was, new
            else:
                yield [key], _fingerprint(old.get(key, _ABSENT)), [part]
        for key in reversed(old):  # a list's from its end
            if key not in now:
                yield [key], _fingerprint(old[key]), []


def repeat(changes: list[Change], values: dict[str, Any]) -> None:
    """Each only where the old value still stands."""
    for (*way, key), old, new in changes:
        holder = reduce(_part, way, values)
        if holder is not _ABSENT and _fingerprint(_part(holder, key)) == old:
            _set(holder, key, new)


def _part(holder: Any, key: Any) -> Any:
    if isinstance(holder, list | tuple):
        return holder[key] if type(key) is int and key < len(holder) else _ABSENT
    return (holder if isinstance(holder, dict) else _parts(holder) or {}).get(key, _ABSENT)


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if type(value) is set:
        return {"members": frozenset(value)}
    if value is None or isinstance(value, int | float | str | type):
        return None
    is_readable = fields_of(value) is not None or not is_from_a_library(type(value))
    return attributes_of(value) if is_readable else None


def _set(holder: Any, key: Any, new: list[Any]) -> None:
    if isinstance(holder, list):
        holder[key : key + 1] = new
    elif isinstance(holder, set):
        holder.clear()
        holder.update(*new)
    elif isinstance(holder, dict) and new:
        holder[key] = new[0]
    elif isinstance(holder, dict):
        del holder[key]
    elif new:
        object.__setattr__(holder, key, new[0])
    else:
        object.__delattr__(holder, key)


def _fingerprint(value: Any) -> str:
    return "" if value is _ABSENT else short_hash(data_in(value))
