from base64 import b64decode
from typing import Any

from django.apps import apps
from django.core.management.base import BaseCommand
from django.db import transaction
from django.db.models import BinaryField, ExpressionWrapper, F, TextField

from agents.storage.encrypting import encrypt_storage
from approvals.accounts.signing_in import second_factors
from approvals.encryption import is_current, key_ids
from approvals.models import KeyInUse
from approvals.models.fields import Encrypted
from approvals.values.text import counted
from hitl_site.keys import note_key


class Command(BaseCommand):
    help = (
        "Encrypt all stored data with the first key of HITL_ENCRYPTION_KEY. Run it once every "
        "process has been restarted with that key first. It can be interrupted and run again."
    )

    def handle(self, **_: Any) -> None:
        note_key()
        fields = {field for model in apps.get_models() for field in model._meta.fields}
        total = sum(_reencrypt(field) for field in fields if isinstance(field, Encrypted))
        total += encrypt_storage() + second_factors.reencrypt()
        KeyInUse.objects.exclude(pk=key_ids()[0]).delete()
        self.stdout.write(
            f"Encrypted {counted(total, 'value')} anew. Only the first key is needed from now on, "
            "except to restore an earlier backup."
        )


def _reencrypt(field: Any) -> int:
    """A row at a time, under its lock, since the site may be running."""
    is_binary, rows = isinstance(field, BinaryField), field.model._default_manager
    stored = ExpressionWrapper(F(field.name), BinaryField() if is_binary else TextField())
    stale = [
        pk
        for pk, value in rows.values_list("pk", stored).iterator(100)
        if value and not is_current(bytes(value) if is_binary else b64decode(value[:16]))
    ]
    for pk in stale:
        with transaction.atomic():
            row = rows.select_for_update(no_key=True).filter(pk=pk)
            for value in row.values_list(field.name, flat=True):
                row.update(**{field.name: value})
    return len(stale)
