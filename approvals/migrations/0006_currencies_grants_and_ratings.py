import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import approvals.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_drop_matching_by_order"),
    ]

    operations = [
        migrations.CreateModel(
            name="CapCharge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("at", models.DateTimeField()),
            ],
        ),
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
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "for_its_run",
                    models.BooleanField(help_text="For an agent elsewhere, that is its session."),
                ),
                ("total", models.DecimalField(decimal_places=6, max_digits=19)),
                ("currency", models.CharField(max_length=3)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("revoked_by", models.CharField(blank=True, max_length=200)),
            ],
            options={
                "ordering": ["id"],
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
        migrations.RemoveIndex(
            model_name="action",
            name="action_by_cap",
        ),
        migrations.AddField(
            model_name="action",
            name="amount",
            field=models.DecimalField(decimal_places=6, max_digits=19, null=True),
        ),
        migrations.AddField(
            model_name="action",
            name="checked_under",
            field=models.PositiveIntegerField(
                default=0, help_text="The latest policy version that it has been held against."
            ),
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
            model_name="incident",
            name="currency",
            field=models.CharField(
                default="USD", help_text="The site's at the time.", max_length=3
            ),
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
        migrations.AddField(
            model_name="capcharge",
            name="action",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="charges",
                to="approvals.action",
            ),
        ),
        migrations.AddConstraint(
            model_name="databaseidentity",
            constraint=models.CheckConstraint(
                condition=models.Q(("id", 1)), name="only_one_identity"
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="given_by",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="review",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="grant",
                to="approvals.review",
            ),
        ),
        migrations.AddField(
            model_name="action",
            name="grant",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="actions",
                to="approvals.grant",
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                condition=models.Q(("approved_at__isnull", False)),
                fields=["session", "approved_at"],
                name="action_session_approvals",
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                condition=models.Q(("cost__gt", 0)),
                fields=["session", "created_at"],
                name="action_session_spend",
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                condition=models.Q(("grant__isnull", False)),
                fields=["grant"],
                name="action_by_grant",
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(
                condition=models.Q(("status", "pending")),
                fields=["checked_under"],
                name="action_pending",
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
        migrations.AddIndex(
            model_name="capcharge",
            index=models.Index(fields=["key", "at"], name="charge_by_cap"),
        ),
        migrations.AddConstraint(
            model_name="capcharge",
            constraint=models.UniqueConstraint(
                models.F("action"), models.F("key"), name="one_charge_per_cap"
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
