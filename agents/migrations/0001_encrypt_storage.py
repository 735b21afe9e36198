"""Encrypt the checkpoints and the long-term store of release 0.1.

They are not Django's tables. This is a migration so that nothing starts until it has finished.
"""

import sqlite3
from contextlib import closing
from typing import Any

from django.conf import settings
from django.db import migrations


def encrypt(apps: Any, editor: Any) -> None:
    # LangGraph takes a second to import, and every command reads the migrations.
    from agents.storage.databases import set_up_checkpoints
    from agents.storage.encrypting import clear_checkpoints_of_plain_values, encrypt_storage

    set_up_checkpoints()
    clear_checkpoints_of_plain_values()
    encrypt_storage()
    if editor.connection.vendor == "sqlite":  # its free pages and its log still hold the old rows
        others = (settings.HITL_DATA_DIR / f"{name}.sqlite3" for name in ("checkpoints", "store"))
        for file in (editor.connection.settings_dict["NAME"], *others):
            with closing(sqlite3.connect(file, timeout=30)) as database:
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("approvals", "0011_encrypted_columns")]
    operations = [migrations.RunPython(encrypt)]
