import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import approvals.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_drop_matching_by_order"),
    ]

    operations = [
        migrations.CreateModel(
            name="DatabaseIdentity",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False),
                ),
                ("fingerprint", approvals.models.fields.ExactJSONField()),
            ],
            options={
                "verbose_name_plural": "database identities",
            },
        ),
        migrations.CreateModel(
            name="Rating",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stars", models.PositiveSmallIntegerField()),
                ("comment", approvals.models.fields.AnyTextField(blank=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.RemoveConstraint(
            model_name="decision",
            name="one_vote_per_person_and_version",
        ),
        migrations.AddField(
            model_name="action",
            name="amount",
            field=models.DecimalField(decimal_places=6, max_digits=19, null=True),
        ),
        migrations.AddField(
            model_name="action",
            name="cost_currency",
            field=models.CharField(default="USD", max_length=3),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="action",
            name="currency",
            field=models.CharField(blank=True, max_length=3),
        ),
        migrations.AddField(
            model_name="action",
            name="rate",
            field=models.DecimalField(decimal_places=12, max_digits=24, null=True),
        ),
        migrations.AddField(
            model_name="decision",
            name="withdrawn_at",
            field=models.DateTimeField(help_text="From then on it counts for nothing.", null=True),
        ),
        migrations.AddField(
            model_name="user",
            name="times_deactivated",
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.AlterField(
            model_name="killswitch",
            name="engaged_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="rating",
            field=models.PositiveSmallIntegerField(
                help_text="Its ratings' rounded mean.", null=True
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(
                models.F("review"),
                models.F("version"),
                models.F("user"),
                condition=models.Q(
                    models.Q(("verdict", "edit"), _negated=True), ("withdrawn_at", None)
                ),
                name="one_vote_per_person_and_version",
            ),
        ),
        migrations.AddConstraint(
            model_name="databaseidentity",
            constraint=models.CheckConstraint(
                condition=models.Q(("id", 1)), name="only_one_identity"
            ),
        ),
        migrations.AddField(
            model_name="rating",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="ratings",
                to="approvals.run",
            ),
        ),
        migrations.AddField(
            model_name="rating",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="rating",
            constraint=models.UniqueConstraint(
                models.F("run"), models.F("user"), name="one_rating_per_person"
            ),
        ),
        migrations.AddConstraint(
            model_name="rating",
            constraint=models.CheckConstraint(
                condition=models.Q(("stars__range", (1, 5))), name="stars_are_1_to_5"
            ),
        ),
    ]
