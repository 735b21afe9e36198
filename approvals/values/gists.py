"""The start of a review's arguments or state, kept apart so that no list has to read megabytes."""

from itertools import islice
from typing import Any

from approvals.values.text import as_text
from approvals.values.wording import in_a_line

MOST_VALUES = 100
# In characters: of one value, of all together, and what is kept of a value that is past either.
LONGEST_VALUE, LONGEST_GIST, KEPT = 4_000, 16_000, 300


class Start(str):
    """A value that was cut short. `rest` counts the characters left out."""

    rest = 0


class Values(dict[str, Any]):
    """With the number of others that are left out."""

    left_out = 0


def gist_of(values: dict[str, Any]) -> dict[str, Any]:
    kept, room = [], LONGEST_GIST
    for name, value in islice(values.items(), MOST_VALUES):
        is_long = len(as_text(value)) > max(KEPT, min(LONGEST_VALUE, room))
        line = in_a_line(value) if is_long else ""
        kept.append([name[:KEPT], line[:KEPT] if is_long else value, max(0, len(line) - KEPT)])
        room -= len(as_text(kept[-1]))
    return {"values": kept, "left_out": len(values) - len(kept)}


def values_in(gist: dict[str, Any]) -> Values:
    values = Values()
    for name, value, rest in gist["values"]:
        values[name] = start = Start(value) if rest else value
        if rest:
            start.rest = rest
    values.left_out = gist["left_out"] + len(gist["values"]) - len(values)
    return values
