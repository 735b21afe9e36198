"""Refuse what a person sends to a graph, where LangGraph could not then store it."""

from typing import Any

from approvals.services.errors import Invalid
from approvals.values.changes import changes
from approvals.values.text import storable

_WHOLE_NUMBERS = range(-(2**63), 2**64)


def check_storable(value: Any, place: str, unless_in: Any = None) -> None:
    """What is unchanged from `unless_in` came from the graph, and is its own affair."""
    left = [change.new for change in changes(unless_in, value)]
    while left:
        item = left.pop()
        if isinstance(item, dict):
            left += [*item, *item.values()]
        elif isinstance(item, list):
            left += item
        elif isinstance(item, int) and item not in _WHOLE_NUMBERS:
            raise Invalid({place: "The agent cannot store a number this long. Send it as text."})
        elif isinstance(item, str) and storable(text := item.replace("\0", "")) != text:
            raise Invalid({place: "This holds half of a character (a lone surrogate)."})
