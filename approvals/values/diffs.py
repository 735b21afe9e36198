"""Two values side by side: path by path, and word by word within text."""

import json
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice, takewhile
from typing import Any, Literal

from approvals.values.attachments import without_base64
from approvals.values.changes import Change, changes, same
from approvals.values.conversation import conversation_in
from approvals.values.text import as_text, label

MOST_ROWS = 100
MOST_WORDS_MATCHED = 4_000  # matching takes quadratic time; a longer change is shown whole
CONTEXT = 16  # words and gaps kept on each side of a change


@dataclass(frozen=True)
class Stretch:
    kind: Literal["same", "changed", "folded"]
    text: str


@dataclass(frozen=True)
class Row:
    place: str
    old: list[Stretch] | None
    new: list[Stretch] | None


@dataclass(frozen=True)
class Diff:
    rows: list[Row]
    more: int
    unchanged: dict[str, Any]


def compare(old: Any, new: Any, *, in_full: bool = False) -> Diff:
    found = changes(old, new)
    rows = [_row(change) for change in islice(found, None if in_full else MOST_ROWS)]
    unchanged = {}
    if isinstance(old, dict) and isinstance(new, dict):
        unchanged = {key: new[key] for key in new if key in old and same(old[key], new[key])}
    return Diff(rows, sum(1 for _ in found), without_base64(unchanged))


def compare_edit(*sides: dict[str, Any]) -> Diff:
    """A decision's `before` and `after`."""
    before, after = (
        (side["args"] or {}) | {f"state.{key}": value for key, value in side["state"].items()}
        for side in sides
    )
    return compare(before, after)


def _row(change: Change) -> Row:
    old, new = (without_base64(side, *change.path[-1:]) for side in (change.old, change.new))
    place = change.place or "value"
    if isinstance(old, str) and isinstance(new, str) and old != new:
        return Row(place, *_by_word(old, new))
    if change.kind == "changed":  # so that "5" and 5 look different
        old, new = (json.dumps(side, ensure_ascii=False, indent=2) for side in (old, new))
    return Row(
        place,
        None if change.kind == "added" else _whole(old),
        None if change.kind == "removed" else _whole(new),
    )


def _whole(value: Any) -> list[Stretch]:
    is_langchain_message = isinstance(value, dict) and "additional_kwargs" in value
    for message in conversation_in([value] if is_langchain_message else []):
        calls = [f"calls {call.get('name')} {as_text(call.get('args'))}" for call in message.calls]
        value = f"{label(message.role)}: " + "\n".join(filter(None, [message.text, *calls]))
    return [Stretch("changed", as_text(value, indent=2) or '""')]


def _by_word(old: str, new: str) -> tuple[list[Stretch], list[Stretch]]:
    before, after = (re.findall(r"\s+|\S+", text) for text in (old, new))
    left: list[Stretch] = []
    right: list[Stretch] = []
    for is_same, taken, given in _runs(before, after):
        if is_same:
            stretches = _folded(taken)
            left += stretches
            right += stretches
        else:
            left += [Stretch("changed", "".join(taken))] * bool(taken)
            right += [Stretch("changed", "".join(given))] * bool(given)
    return left, right


def _runs(before: list[str], after: list[str]) -> list[tuple[bool, list[str], list[str]]]:
    start = _common_length(before, after)
    end = _common_length(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    middle = [(False, old, new)]
    if len(old) + len(new) <= MOST_WORDS_MATCHED:
        matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
        middle = [(op == "equal", old[a:b], new[c:d]) for op, a, b, c, d in matcher.get_opcodes()]
    return [(True, before[:start], []), *middle, (True, before[len(before) - end :], [])]


def _common_length(left: list[str], right: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, left, right)))


def _folded(words: list[str]) -> list[Stretch]:
    if len(words) <= 4 * CONTEXT:
        return [Stretch("same", "".join(words))] * bool(words)
    hidden = sum(not word.isspace() for word in words[CONTEXT:-CONTEXT])
    return [
        Stretch("same", "".join(words[:CONTEXT])),
        Stretch("folded", f"{hidden:,} words unchanged"),
        Stretch("same", "".join(words[-CONTEXT:])),
    ]
