"""Bring stored checkpoints and store items under the first key: for an upgrade, or a new key.

Each row is done or not, and says which, so this can be interrupted and run again.
"""

import json
from collections.abc import Iterator
from typing import Any

from django.db import connection

from agents.storage.databases import checkpoint_database, store_database
from agents.storage.serializer import CIPHER, is_inline, is_kept_in_clear
from agents.storage.store.database import Session, StoreDatabase, placeholders
from approvals.encryption import decrypt, encrypt, is_current

AT_ONCE = 100
_CHECKPOINT = "thread_id, checkpoint_ns, checkpoint_id"
_WRITE = f"{_CHECKPOINT}, task_id, idx"
# Each table's key, and its columns for a value's type and bytes.
_IN_SQLITE = {
    "checkpoints": (_CHECKPOINT, "type", "checkpoint"),
    "writes": (_WRITE, "type", "value"),
}
_IN_POSTGRES = {
    "checkpoint_blobs": ("thread_id, checkpoint_ns, channel, version", "type", "blob"),
    "checkpoint_writes": (_WRITE, "type", "blob"),
}
_ADD_BLOB = "INSERT INTO checkpoint_blobs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"


def encrypt_storage() -> int:
    """Returns the number of values that it has changed."""
    tables = _IN_POSTGRES if connection.vendor == "postgresql" else _IN_SQLITE
    total = sum(_encrypt(checkpoint_database(), name, *columns) for name, columns in tables.items())
    item = "place, namespace, key"
    return total + _encrypt(store_database(), "hitl_store_items", item, "value_type", "value")


def clear_checkpoints_of_plain_values() -> None:
    """Release 0.1 left settings in a checkpoint's metadata, and in PostgreSQL plain state too."""
    database, state = (
        checkpoint_database(),
        "checkpoint" if connection.vendor == "postgresql" else "NULL",
    )
    for session, key, (metadata, checkpoint) in _rows(
        database, "checkpoints", _CHECKPOINT, f"metadata, {state}"
    ):
        update = f"UPDATE checkpoints SET %s WHERE ({_CHECKPOINT}) = (?, ?, ?)"
        found = json.loads(metadata) if session.is_sqlite else metadata
        sent = {name for name in found.keys() - {"source", "step"} if is_inline(found[name])}
        kept = json.dumps({k: v for k, v in found.items() if k not in sent or is_kept_in_clear(k)})
        if session.is_sqlite:
            session.execute(update % "metadata = ?", kept.encode(), *key)
            continue
        values = checkpoint["channel_values"]
        for channel in [name for name in values if is_inline(values[name])]:
            version, stored = (
                checkpoint["channel_versions"][channel],
                database.serde.dumps_typed(values.pop(channel)),
            )
            session.execute(_ADD_BLOB, *key[:2], channel, str(version), *stored)
        session.execute(
            update % "metadata = ?::jsonb, checkpoint = ?::jsonb",
            kept,
            json.dumps(checkpoint),
            *key,
        )


def _encrypt(database: StoreDatabase, table: str, key: str, kind: str, data: str) -> int:
    total = 0
    for session, ids, (old_kind, old) in _rows(database, table, key, f"{kind}, {data}"):
        is_encrypted = old_kind.endswith(f"+{CIPHER}")
        if old is not None and not (is_encrypted and is_current(old)):
            new = (
                (old_kind, encrypt(decrypt(old)))
                if is_encrypted
                else (f"{old_kind}+{CIPHER}", encrypt(old))
            )
            # Not if a running worker has written it since.
            is_unchanged = f"({key}) = ({placeholders(ids)}) AND {data} = ?"
            session.execute(
                f"UPDATE {table} SET {kind} = ?, {data} = ? WHERE {is_unchanged}", *new, *ids, old
            )
            total += 1
    return total


def _rows(
    database: StoreDatabase, table: str, key: str, columns: str
) -> Iterator[tuple[Session, Any, Any]]:
    """Each row's key and columns, with the transaction of its batch."""
    last: tuple[Any, ...] = ()
    while True:
        after = f"WHERE ({key}) > ({placeholders(last)})" if last else ""
        with database.transaction("encrypting") as session:
            sql = f"SELECT {key}, {columns} FROM {table} {after} ORDER BY {key} LIMIT {AT_ONCE}"
            rows = session.execute(sql, *last)
            yield from ((session, row[:-2], row[-2:]) for row in rows)
        if not rows:
            return
        last = rows[-1][:-2]
