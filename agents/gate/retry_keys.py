"""Give a call the idempotency key of the failed one that it repeats.

A call that timed out may have had its effect, which `.with_retry()` would then have a second time.
The repeat is an action of its own, since a replayed node must meet the same outcomes in turn.
"""

from agents.gate.host import ToolUse
from agents.gate.identity import Entry
from approvals.models import Action
from approvals.values.changes import same


def note_failure(action: Action, entry: Entry, use: ToolUse) -> None:
    if action.idempotent:
        use.place.caller.failed[key_for(action, entry)] = [action.tool, action.args]


def note_going_on(action: Action, entry: Entry, use: ToolUse) -> None:
    """After something else, such as a top-up, an equal call is a new attempt and not a retry."""
    failed = use.place.caller.failed
    for key, (tool, _) in list(failed.items()):
        if key == key_for(action, entry) or not (tool == use.tool or entry.is_harmless):
            del failed[key]


def failed_key(use: ToolUse) -> str:
    failed = use.place.caller.failed.items()
    return next((key for key, call in failed if same(call, [use.tool, use.args])), "")


def key_for(action: Action, entry: Entry) -> str:
    return entry.id if action.was_edited else entry.identity.earlier_key or entry.id
