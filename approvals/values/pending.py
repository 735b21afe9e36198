"""Find what a graph that has stopped at a breakpoint is about to do."""

import re
from typing import Any

from approvals.values.changes import leaves
from approvals.values.conversation import unanswered_calls
from approvals.values.text import as_text, one_line

_NAMES_SOMETHING_PENDING = re.compile("pending|propos|await|to_approve|approval_request", re.I)


def pending_in(state: Any) -> dict[str, Any] | None:
    """State keys such as `pending_approval`, or else the tool calls that have no result yet."""
    if not isinstance(state, dict):
        return None
    named = {key: value for key, value in state.items() if _NAMES_SOMETHING_PENDING.search(key)}
    if found := {key: value for key, value in named.items() if value}:
        return found
    calls = [
        {"tool": tool, "args": args} for _, tool, args in unanswered_calls(state.get("messages"))
    ]
    return {"tool_calls": calls} if calls else None


def in_short(pending: dict[str, Any]) -> str:
    """Numbers first, so that an amount survives the cut of a title."""
    named = [(path[-1].replace("_", " "), v) for path, v in leaves(pending) if v not in (None, "")]
    named.sort(key=lambda leaf: not _is_number(leaf[1]))
    return ", ".join(f"{name} {one_line(as_text(value), 60)}" for name, value in named[:12])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
