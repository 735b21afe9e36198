"""The audit log. `record` adds an event, in the transaction of the change that it tells of."""

from typing import Any

from django.dispatch import Signal

from approvals.models import (
    TOPICS_OF_EVENT,
    Action,
    AuditEvent,
    EventText,
    OutboxEntry,
    Review,
    Run,
    User,
)
from approvals.sql import writes

SYSTEM = "system"
TERMINAL = "command line"
Actor = User | str

recorded = Signal()  # its `event` has an id only once the transaction has committed


def record(
    kind: str,
    about: Run | Action | Review | None = None,
    actor: Actor = SYSTEM,
    *,
    free_text: Any = None,
    **data: Any,
) -> None:
    """`data` is sealed for ever, so whatever an agent or its customer wrote goes in `free_text`."""
    if not writes.are_atomic():
        raise RuntimeError(f"The audit event {kind} belongs in the transaction of its change.")
    event = AuditEvent(kind=kind, actor=str(actor), data=data)
    if isinstance(about, Run):
        event.run_id = about.pk
    elif isinstance(about, Action):
        event.run_id, event.action_id = about.run_id, about.pk
    elif isinstance(about, Review):
        event.run_id, event.action_id, event.review_id = about.run_id, about.action_id, about.pk
    writes.insert(event)
    if free_text:
        writes.insert(EventText(event=event, values=free_text), after_others=True)
    if _needs_notification(kind, about):
        writes.insert(OutboxEntry(event=event), after_others=True)
    recorded.send(AuditEvent, event=event)


def _needs_notification(kind: str, about: object) -> bool:
    if kind == "decision.made" and isinstance(about, Review):
        return about.may_have_quorums  # any other vote closes its review, which is told of
    return kind in TOPICS_OF_EVENT


def cost_of(action: Action) -> dict[str, str]:
    """For an event's data, so that the chain covers the amount."""
    if action.amount is None:
        return {}
    return {"amount": f"{action.amount.normalize():f}", "currency": action.currency}
