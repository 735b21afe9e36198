"""Make sure that this process has every key that the stored data was encrypted with."""

import os
import secrets

from django.conf import settings
from django.db import connection

from approvals.encryption import MissingKey, key_ids
from approvals.models import KeyInUse
from hitl_site import environment


def check_keys() -> None:
    """Call before anything is changed."""
    if not settings.HITL_ENCRYPTION_KEYS:  # another process may have generated it meanwhile
        settings.HITL_ENCRYPTION_KEYS = environment.encryption_keys(settings.HITL_KEY_FILE)
    if _has_table() and KeyInUse.objects.exclude(pk__in=key_ids()).exists():
        raise MissingKey


def generate_key_if_new() -> None:
    """In embedded mode. Call holding the lock for migrating, so that only one process does."""
    check_keys()
    if settings.HITL_KEY_FILE and not settings.HITL_ENCRYPTION_KEYS:
        new = settings.HITL_KEY_FILE.with_suffix(".new")
        new.touch(mode=0o600)
        with new.open("w") as file:
            file.write(secrets.token_hex(32))
            file.flush()
            os.fsync(file.fileno())  # a power cut must not keep the data and lose the key
        settings.HITL_ENCRYPTION_KEYS = environment.encryption_keys(
            new.replace(settings.HITL_KEY_FILE)
        )


def note_key() -> None:
    """Call before this process encrypts anything."""
    check_keys()
    if _has_table():
        KeyInUse.objects.bulk_create([KeyInUse(id) for id in key_ids()[:1]], ignore_conflicts=True)


def _has_table() -> bool:
    return KeyInUse._meta.db_table in connection.introspection.table_names()
