from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0004_identify_paused_calls"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="action",
            name="follows_an_error",
        ),
        migrations.RemoveField(
            model_name="action",
            name="interrupts",
        ),
    ]
