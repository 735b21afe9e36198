"""What makes a call the same call when its node runs again.

It is the same if the same caller makes it, under the same name, with equal particulars. The nth
of several equal calls is the nth of those made before. Order alone never decides.
"""

import hashlib
import hmac
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr

from agents.sdk.plain_json import fields_of, to_json
from approvals.values.changes import changes

# The names of entries that are not reviewed themselves.
REPLY, SUBGRAPH, TASK = "reply", "subgraph", "task"

Path = list[str | int]


@dataclass(frozen=True)
class Particulars:
    """All that a call's effect can depend on, as JSON."""

    shown: Any
    unshown: Any = None  # what SecretStrs hold, and data that the node injects
    owner: Any = None  # the data of a method's `self`
    # The other objects that it is given, and the config. A person may say that these are the same.
    context: Any = None
    # A tool's input before its validators, which may add a time or an id of their own.
    source: Any = None


@dataclass(frozen=True)
class Identity:
    """Particulars as keyed digests, with the place. One that is None was not recorded."""

    name: str
    shown: str
    unshown: str | None = None
    owner: str | None = None
    context: str | None = None
    source: str | None = None
    owner_after: str | None = None  # the tool may change its own `self`
    # Each caller from the outermost down, with its entry that leads here.
    path: list[list[str]] = field(default_factory=list)
    scope: str = ""  # in place of a path, where none was recorded
    earlier_key: str = ""  # the idempotency key of the failed call that it repeats
    validated: bool = False  # a graph's own approval showed the arguments as they will run
    delivered: bool = False  # the graph has had the decision
    executes: bool = False  # a graph's own approval, whose tool the gate has come to run

    @classmethod
    def of(cls, name: str, particulars: Particulars, key: bytes) -> "Identity":
        parts = particulars.shown, particulars.unshown, particulars.owner, particulars.context
        shown, unshown, owner, context = (digest(part, key) for part in parts)
        source = None if particulars.source is None else digest(particulars.source, key)
        return cls(name, shown, unshown, owner, context, source)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    def looks_like(self, other: "Identity") -> bool:
        """Whether the arguments and context match. The journal compares `self` separately."""
        if self.context not in (None, other.context):
            return False
        if self.source is not None and self.source == other.source:
            return True
        return self.shown == other.shown and self.unshown in (None, other.unshown)


@dataclass(eq=False)
class Entry:
    """Something that a caller did: a call, a question, a subgraph, a task or a model's reply."""

    id: str
    identity: Identity
    value: Any = None  # its particulars as shown, for telling what differs
    content: Any = None  # a reply, or the number of a subgraph or a task
    is_action: bool = False
    is_harmless: bool = False
    is_settled: bool = False
    is_stored: bool = True
    # What may differ in it, by the word of a person who said that two were the same.
    varies: list[Path] = field(default_factory=list)
    # Their word was about the caller's nth call of this name, and holds for no other.
    varies_as_nth: set[int] = field(default_factory=set)

    @property
    def is_question(self) -> bool:
        return not (self.is_action or self.identity.name.startswith((REPLY, SUBGRAPH, TASK)))

    def covers(self, value: Any, nth: int) -> bool:
        return nth in self.varies_as_nth and all(
            any(path[: len(start)] == start for start in self.varies)
            for path in differences(self.value, value)
        )


def differences(old: Any, new: Any) -> list[Path]:
    """Where a list has grown or shrunk, the whole list."""
    paths = (
        change.path[:-1]
        if change.kind != "changed" and type(change.path[-1]) is int
        else change.path
        for change in changes(old, new)
    )
    return [list(path) for path in dict.fromkeys(paths)]


def digest(value: Any, key: bytes) -> str:
    """Paused runs have these stored, so it must never change."""
    text = json.dumps(_normal(value), sort_keys=True, separators=(",", ":"))
    return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()[:32]


def _normal(value: Any) -> Any:
    """40 is 40.0."""
    if isinstance(value, dict):
        return {key: _normal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normal(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def data_in(value: Any) -> Any:
    """As JSON, with only the type of anything that is not data."""
    return to_json(value, lambda other: type(other).__name__)


def secrets_in(value: Any) -> list[Any]:
    """What JSON shows as asterisks, each with its place."""
    return sorted(_secrets(value, ""), key=str)


def _secrets(value: Any, place: str, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, SecretStr | SecretBytes | Secret):
        yield [place, data_in(value.get_secret_value())]
    elif depth < 100 and (fields := fields_of(value)) is not None:
        for name, item in fields.items():
            yield from _secrets(item, f"{place}.{name}", depth + 1)
    elif depth < 100 and isinstance(value, list | tuple | set | frozenset):
        for at, item in enumerate(value):
            where = at if isinstance(value, list | tuple) else ""
            yield from _secrets(item, f"{place}[{where}]", depth + 1)
