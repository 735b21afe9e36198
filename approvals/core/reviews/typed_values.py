"""Check what a person types for a graph, and take the secrets out of it."""

from typing import Any

from approvals.core.errors import Invalid
from approvals.core.policies import active_policy, secret_names
from approvals.models import Review
from approvals.values.changes import changes, same
from approvals.values.schemas import Schema, passwords_in
from approvals.values.secrets import MISPLACED, misplaced_reference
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


def with_references(review: Review, place: str, edited: Any, stored: Any, schema: Schema) -> Any:
    """A secret that was typed is added to the run's in memory. Deciding stores it."""
    secrets, action = review.run.secrets, review.action
    names = secrets.names | secret_names(review.agent)
    names |= active_policy().secret_arguments(action.call) if action else set()
    if (field := misplaced_reference(edited, stored, names)) is not None:
        raise Invalid({f"{place}.{field}".rstrip("."): MISPLACED})
    if same(edited, stored):
        return stored
    return secrets.hide(edited, names, known=passwords_in(edited, schema), has_references=True)
