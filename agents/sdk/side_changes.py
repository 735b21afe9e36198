"""What a tool changes besides returning. A replay skips the tool, so it makes these for it.

`refund(order)` may set `order["refunded"]`, and Deep Agents' `write_file` writes straight to the
graph's state. Without them a replayed node would go on as if the call had not been made.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agents.sdk.call_identity.lasting import is_from_a_library
from agents.sdk.plain_json import attributes_of, fields_of
from agents.sdk.stored_results import pack_exactly
from agents.sdk.visits import short_hash

OWNER = ""  # among the arguments, the name of a method's `self`
_REMOVED, _MOVED, _NEW = "removed", "moved", "new"

# These are stored, so they are plain tuples. A change is the number of a container, a fingerprint
# of it before, and what became of each part that differs.
Change = tuple[int, str, dict[Any, tuple[str, Any]]]
SideChanges = tuple[list[tuple[str, Any]], list[Change]]  # with the writes to the state first


@dataclass(frozen=True)
class _Container:
    value: Any
    parts: dict[Any, Any]
    above: "_Container | None"
    argument: Any

    @property
    def fingerprint(self) -> str:
        return short_hash([[repr(key), _plain(part)] for key, part in self.parts.items()])

    def lies_in(self, test: Callable[[Any], object]) -> bool:
        container: _Container | None = self
        while container and not test(container.value):
            container = container.above
        return container is not None


class Snapshot:
    """Every list, dict and object in a call's arguments, numbered in the order they are met."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.containers = [_Container(arguments, arguments, None, None)]
        self.numbers: dict[int, int] = {}
        for above in self.containers:
            for key, part in above.parts.items():
                if id(part) not in self.numbers and (parts := _parts(part)) is not None:
                    self.numbers[id(part)] = len(self.containers)
                    argument = key if above.above is None else above.argument
                    self.containers.append(_Container(part, parts, above, argument))

    def changes(self, is_lasting: Callable[[Any], object]) -> list[Change]:
        """What outlasts the node keeps its changes by itself."""
        found = ((n, self._differences(container)) for n, container in enumerate(self.containers))
        return [
            (number, self.containers[number].fingerprint, differences)
            for number, differences in found
            if differences and not self.containers[number].lies_in(is_lasting)
        ]

    def repeat(self, changes: list[Change]) -> None:
        """Only in a container that is as it was. A shared one has the change already."""
        for number, before, differences in changes:
            if number < len(self.containers) and self.containers[number].fingerprint == before:
                container = self.containers[number]
                parts = dict(container.parts)
                for key, (how, content) in differences.items():
                    if how == _REMOVED:
                        del parts[key]
                    else:
                        parts[key] = self.containers[content].value if how == _MOVED else content
                _fill(container.value, parts)

    def _differences(self, container: _Container) -> dict[Any, tuple[str, Any]]:
        old, now = container.parts, _parts(container.value) or {}
        found: dict[Any, tuple[str, Any]] = {key: (_REMOVED, None) for key in old if key not in now}
        for key, part in now.items():
            if key in old and (part is old[key] or type(container.value) is set):
                continue
            if id(part) in self.numbers:
                found[key] = _MOVED, self.numbers[id(part)]
            # An object that opens its connection on first use can open another.
            elif container.argument != OWNER or pack_exactly(part):
                found[key] = _NEW, part
        return found


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if type(value) is set:
        return {member: member for member in sorted(value, key=repr)}
    if value is None or isinstance(value, int | float | str | type):
        return None
    is_readable = fields_of(value) is not None or not is_from_a_library(type(value))
    return attributes_of(value) if is_readable else None


def _fill(container: Any, parts: dict[Any, Any]) -> None:
    if isinstance(container, list):
        container[:] = parts.values()
    elif isinstance(container, set | dict):
        container.clear()
        container.update(parts)
    else:
        for name in attributes_of(container).keys() - parts.keys():
            object.__delattr__(container, name)
        for name, part in parts.items():
            object.__setattr__(container, name, part)


def _plain(part: Any) -> Any:
    return part if type(part) in (bool, int, float, str) else type(part).__name__
