"""Triggers that keep the record from being rewritten, by a bug or by hand.

SQLite drops a table's triggers when a migration rebuilds the table, so such a migration must add
them again.
"""

from django.db import migrations
from django.db.backends.base.base import BaseDatabaseWrapper

# Each trigger: its table, what it refuses, and an optional condition.
EVENT_COLUMNS = "id, at, kind, actor, run_id, action_id, review_id, data, digest"
TRIGGERS = {
    "event_is_kept": ("auditevent", "DELETE", ""),
    "event_is_fixed": ("auditevent", f"UPDATE OF {EVENT_COLUMNS}", ""),
    "event_is_sealed_once": ("auditevent", "UPDATE", "WHEN (OLD.position IS NOT NULL)"),
    "decision_is_kept": ("decision", "DELETE", ""),
    # What a person wrote stays erasable, for retention.
    "decision_is_fixed": (
        "decision",
        "UPDATE OF id, review_id, version, user_id, verdict, created_at",
        "",
    ),
    "policy_is_kept": ("policyversion", "DELETE", ""),
    "policy_is_fixed": ("policyversion", "UPDATE", ""),
}
MESSAGE = "These rows can only be added, never changed or deleted."
REFUSE_IN_POSTGRES = f"""
CREATE OR REPLACE FUNCTION hitl_refuse() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{MESSAGE}'; END $$
"""


def protect(connection: BaseDatabaseWrapper) -> None:
    with connection.cursor() as cursor:
        refuse = f"BEGIN SELECT RAISE(ABORT, '{MESSAGE}'); END"
        if connection.vendor == "postgresql":
            refuse = "EXECUTE FUNCTION hitl_refuse()"
            cursor.execute(REFUSE_IN_POSTGRES)
            for table in {table for table, _, _ in TRIGGERS.values()}:
                cursor.execute(
                    f"CREATE TRIGGER is_not_emptied BEFORE TRUNCATE ON approvals_{table} {refuse}"
                )
        for name, (table, change, when) in TRIGGERS.items():
            cursor.execute(
                f"CREATE TRIGGER {name} BEFORE {change} ON approvals_{table} FOR EACH ROW {when} {refuse}"
            )


def unprotect(connection: BaseDatabaseWrapper) -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("DROP FUNCTION IF EXISTS hitl_refuse CASCADE")
        else:
            for name in TRIGGERS:
                cursor.execute(f"DROP TRIGGER IF EXISTS {name}")


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]
    operations = [
        migrations.RunPython(
            lambda apps, editor: protect(editor.connection),
            lambda apps, editor: unprotect(editor.connection),
        )
    ]
