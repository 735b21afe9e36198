from django.db import migrations

from approvals.models.fields import EncryptedBinaryField, EncryptedJSONField, EncryptedTextField

IDENTITY = EncryptedJSONField(null=True, help_text="By which a replayed node finds it again.")


class Migration(migrations.Migration):
    dependencies = [("approvals", "0010_take_out_secrets")]
    operations = [
        migrations.RemoveField("action", "secrets"),
        migrations.RemoveField("run", "secrets"),
        # The columns stay as they are, and SQLite would copy each table to find that out.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("run", "input", EncryptedJSONField(null=True)),
                migrations.AlterField(
                    "run",
                    "options",
                    EncryptedJSONField(default=dict, help_text="What the terminal's flags added."),
                ),
                migrations.AlterField("action", "result", EncryptedJSONField(null=True)),
                migrations.AlterField("action", "replay", EncryptedBinaryField(null=True)),
                migrations.AlterField("action", "assessed", EncryptedJSONField()),
                migrations.AlterField("action", "identity", IDENTITY),
                migrations.AlterField("review", "identity", IDENTITY),
                migrations.AlterField("recording", "identity", EncryptedJSONField()),
                migrations.AlterField("idempotentrequest", "digest", EncryptedTextField()),
                migrations.AlterField("recording", "content", EncryptedJSONField()),
                migrations.AlterField("digestkey", "key", EncryptedTextField()),
                migrations.AlterField("destination", "url", EncryptedTextField(blank=True)),
                migrations.AlterField(
                    "destination", "signing_secret", EncryptedTextField(blank=True)
                ),
            ]
        ),
    ]
