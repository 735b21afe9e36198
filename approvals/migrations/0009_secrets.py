import django.db.models.deletion
from django.db import migrations, models

from approvals.models import fields


class Migration(migrations.Migration):
    dependencies = [("approvals", "0008_drop_what_has_moved")]
    operations = [
        migrations.CreateModel(
            "KeyInUse", [("id", models.CharField(max_length=8, primary_key=True, serialize=False))]
        ),
        migrations.CreateModel(
            "EventText",
            [
                (
                    "event",
                    models.OneToOneField(
                        "approvals.auditevent",
                        django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="free_text",
                        serialize=False,
                    ),
                ),
                ("values", fields.ExactJSONField()),
            ],
        ),
        migrations.CreateModel(
            "Secret",
            [
                (
                    "id",
                    models.BigAutoField("ID", auto_created=True, primary_key=True, serialize=False),
                ),
                ("thread", models.UUIDField()),
                ("number", models.PositiveIntegerField()),
                ("entry", fields.EncryptedJSONField()),
                (
                    "is_new",
                    models.BooleanField(
                        help_text="Rows that were written before may still hold it."
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
                "indexes": [
                    models.Index(
                        condition=models.Q(is_new=True), fields=["thread"], name="secret_new"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint("thread", "number", name="secrets_are_numbered")
                ],
            },
        ),
        migrations.AddField(
            "run",
            "secret_count",
            models.PositiveIntegerField(default=0, help_text="In its whole conversation."),
        ),
        migrations.AlterField("destination", "signing_secret", models.TextField(blank=True)),
        migrations.AlterField("idempotentrequest", "digest", models.TextField()),
        migrations.AlterField("digestkey", "key", models.TextField()),
    ]
