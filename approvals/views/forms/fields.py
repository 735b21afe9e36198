"""One field of a schema form, as the templates draw it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from approvals.values.schemas import Schema
from approvals.values.secrets import MASK
from approvals.views.forms.controls import ABSENT, Control

_CREDENTIAL = re.compile(
    r"(token|secret|pass(word|wd|phrase|code)|authorization|cookie|credentials?|jwt|\bpin|_pin"
    r"|(api|access|private|secret)[-_]?keys?)$",
    re.IGNORECASE,
)


@dataclass
class Field:
    name: str
    key: str
    label: str
    control: Control
    value: Any
    help: str = ""
    text: str = ""
    was: str = ""
    options: list[tuple[str, str]] = field(default_factory=list)
    children: list["Field"] = field(default_factory=list)
    touched: bool = False
    error: str = ""
    in_list: bool = False
    removed: bool = False
    is_spare: bool = False
    if_left: Any = ABSENT  # what it shows while it has no value
    has_focus: bool = False
    is_included: bool = False  # ticked, to be sent though none of it was changed
    is_secret: bool = False  # what is typed here may be a secret, and is not kept as a draft
    schema: Schema = field(default_factory=dict)

    @property
    def kept(self) -> list["Field"]:
        return [child for child in self.children if not (child.removed or child.is_spare)]

    @property
    def has_room(self) -> bool:
        return any(child.is_spare for child in self.children)

    @property
    def is_left_out(self) -> bool:
        return self.control == "object" and not isinstance(self.as_shown(), dict)

    @property
    def can_be_included(self) -> bool:
        """Whether it shows something that is sent only if it is changed, or ticked."""
        shows_a_value = self.control == "object" or self.if_left not in (ABSENT, None)
        return self.is_included or self.is_left_out or (self.is_spare and shows_a_value)

    def as_shown(self) -> Any:
        """With the defaults that its controls show. For a value that a person makes anew."""
        value = self.if_left if self.value is ABSENT else self.value
        if self.control == "object" and isinstance(value, dict):
            parts = {child.key: child.as_shown() for child in self.children}
            return value | {key: part for key, part in parts.items() if part is not ABSENT}
        if self.control == "list" and isinstance(value, list):
            return [item.as_shown() for item in self.kept]
        return value

    def focus(self) -> None:
        """The cursor goes to its first control."""
        if self.children:
            self.children[0].focus()
        else:
            self.has_focus = True

    def walk(self, place: str) -> Iterator[tuple[str, "Field"]]:
        """Each field that counts, with the place that an error would name it by."""
        yield place, self
        for index, child in enumerate(self.kept):
            yield from child.walk(f"{place}[{index}]" if child.in_list else f"{place}.{child.key}")


def mark_secrets(made: Field, names: frozenset[str], root: Schema, within: bool = False) -> None:
    """Mark each field that holds a secret, shows one masked, or could be given one as JSON."""

    def is_secret(key: str, schema: Any) -> bool:
        part = schema if isinstance(schema, dict) else {}
        is_declared = part.get("format") == "password" or part.get("writeOnly") is True
        return is_declared or key in names or bool(_CREDENTIAL.search(key))

    within = within or is_secret(made.key, made.schema)
    takes_one = made.control == "json" and (
        bool(names) or any(is_secret(*pair) for pair in _members([root, made.value]))
    )
    made.is_secret = within or takes_one or MASK in made.text
    for child in made.children:
        mark_secrets(child, names, root, within)


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    """Each key at any depth, with its value. A list's items have no key."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else zip(repeat(""), value):
            yield key, item
            yield from _members(item)
