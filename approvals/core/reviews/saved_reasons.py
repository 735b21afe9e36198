from django.db import transaction

from approvals import audit
from approvals.models import SavedReason


@transaction.atomic
def save(reason: SavedReason, actor: audit.Actor) -> None:
    kind = "saved_reason.changed" if reason.pk else "saved_reason.added"
    reason.save()
    audit.record(kind, actor=actor, id=reason.pk, text=reason.text, tool=reason.tool)


@transaction.atomic
def remove(reason: SavedReason, actor: audit.Actor) -> None:
    audit.record("saved_reason.removed", actor=actor, id=reason.pk, text=reason.text)
    reason.delete()
