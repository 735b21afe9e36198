from typing import Any

import django.db.models.deletion
from django.db import migrations, models

# Lets a worker's writes be one statement, with no transaction round them. See `core/locks.py`.
CHECK_LEASE = """
CREATE FUNCTION hitl_check_lease(run uuid, number integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE secrets integer;
BEGIN
    SELECT secret_count INTO secrets FROM approvals_run
    WHERE id = run AND lease = number AND status = 'running' AND holder IS NOT NULL FOR SHARE;
    IF NOT FOUND THEN RAISE 'Run % no longer has lease %', run, number; END IF;
    RETURN secrets;
END $$
"""
# These keep what audit events refer to, in place of their foreign keys.
KEEP = "CREATE TRIGGER is_kept BEFORE DELETE ON approvals_{} FOR EACH ROW EXECUTE FUNCTION hitl_refuse()"


class AlterFieldInPostgres(migrations.AlterField):
    """SQLite keeps its foreign key: rebuilding the audit log to drop one would gain nothing."""

    def database_forwards(self, app_label: str, editor: Any, *states: Any) -> None:
        if editor.connection.vendor == "postgresql":
            super().database_forwards(app_label, editor, *states)


def add_to_postgres(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        for statement in (CHECK_LEASE, *map(KEEP.format, ("run", "action", "review"))):
            editor.execute(statement, None)


def mark_follow_ups(apps: Any, editor: Any) -> None:
    """Those that have yet to begin. The others have stored their whole state."""
    runs = apps.get_model("approvals", "Run").objects
    earlier = runs.filter(
        thread=models.OuterRef("thread"), created_at__lt=models.OuterRef("created_at")
    )
    runs.filter(models.Exists(earlier), lease=0, status="queued").update(continues=True)


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0011_encrypted_columns"),
    ]

    operations = [
        migrations.AddField(
            model_name="heartbeat",
            name="is_worker",
            field=models.BooleanField(
                default=True, help_text="Or a command that works on one run."
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="continues",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="holder",
            field=models.UUIDField(null=True),
        ),
        AlterFieldInPostgres(
            model_name="auditevent",
            name="action",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.action",
            ),
        ),
        AlterFieldInPostgres(
            model_name="auditevent",
            name="review",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="events",
                to="approvals.review",
            ),
        ),
        AlterFieldInPostgres(
            model_name="auditevent",
            name="run",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="events",
                to="approvals.run",
            ),
        ),
        AlterFieldInPostgres(
            model_name="outboxentry",
            name="event",
            field=models.OneToOneField(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="+",
                serialize=False,
                to="approvals.auditevent",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False), ("lease__gt", 0)),
                fields=["due_at"],
                name="run_due_again",
            ),
        ),
        migrations.RunPython(add_to_postgres),
        migrations.RunPython(mark_follow_ups),
    ]
