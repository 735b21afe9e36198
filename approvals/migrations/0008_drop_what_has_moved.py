from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0007_fill_in_new_columns"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="action",
            name="cap_key",
        ),
        migrations.RemoveField(
            model_name="run",
            name="rated_by",
        ),
        migrations.RemoveField(
            model_name="run",
            name="rating_comment",
        ),
    ]
