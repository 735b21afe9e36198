import math
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import approvals.models.fields


def keep_only_rates_per_tool(apps: Any, _: Any) -> None:
    """Learned risk has lost most of its signals. This stands in until a worker has trained anew."""

    def log_odds(wrong: float, judged: float) -> float:
        return math.log(wrong / (judged - wrong))

    for model in apps.get_model("approvals", "LearnedModel").objects.all():
        usual = model.wrong / model.judged
        intercept = log_odds(model.wrong, model.judged)
        tools = {
            name: {
                "judged": tool["judged"],
                "wrong": tool["wrong"],
                "offset": log_odds(tool["wrong"] + usual, tool["judged"] + 1) - intercept,
            }
            for name, tool in model.weights["tools"].items()
        }
        model.weights = {"intercept": intercept, "weights": {}, "scales": {}, "tools": tools}
        model.trade_offs, model.held_out = {}, {}
        model.save()
        due = {"subject": {"mark": 0}, "due_at": django.utils.timezone.now(), "attempts": 0}
        apps.get_model("approvals", "Analysis").objects.update_or_create(
            kind="training", defaults=due
        )


def tell_admins_of_suspensions(apps: Any, _: Any) -> None:
    """Those who have chosen their mail could not have chosen this."""
    mailboxes = apps.get_model("approvals", "Destination").objects.filter(user__role="admin")
    for mailbox in mailboxes.exclude(topics=None):
        mailbox.topics = [*mailbox.topics, "suspension"]
        mailbox.save(update_fields=["topics"])


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0014_gists"),
    ]

    operations = [
        migrations.AddField(
            model_name="action",
            name="second_opinion",
            field=models.FloatField(help_text="Only where the rules were given it.", null=True),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="topic",
            field=models.CharField(
                choices=[
                    ("new_review", "New review"),
                    ("reminder", "Reminder"),
                    ("escalation", "Escalation"),
                    ("expiry", "Expiry"),
                    ("unknown_outcome", "Unknown outcome"),
                    ("failed_run", "Failed run"),
                    ("suspension", "Suspended exemption"),
                    ("resolution", "Resolution"),
                    ("review.opened", "review.opened"),
                    ("review.decided", "review.decided"),
                    ("run.ended", "run.ended"),
                    ("test", "Test"),
                    ("password_reset", "Password reset"),
                ],
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="Opinion",
            fields=[
                (
                    "action",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="opinion",
                        serialize=False,
                        to="approvals.action",
                    ),
                ),
                ("reader", models.CharField(help_text="See `Policy.reader_for`.", max_length=32)),
                ("model", models.CharField(max_length=150)),
                ("draw", models.FloatField()),
                ("blind_rate", models.FloatField()),
                (
                    "spot_check_rate",
                    models.FloatField(default=0, help_text="Were an exemption to let it run."),
                ),
                (
                    "exemptions",
                    approvals.models.fields.ExactJSONField(
                        default=list, help_text="The names of those that might."
                    ),
                ),
                ("is_awaited", models.BooleanField(default=False, help_text="A rule reads it.")),
                (
                    "admission",
                    approvals.models.fields.ExactJSONField(
                        help_text="What finishing the assessment needs.", null=True
                    ),
                ),
                ("subgraph_state", approvals.models.fields.ExactJSONField(null=True)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("asked_at", models.DateTimeField(db_index=True, null=True)),
                ("ends_by", models.DateTimeField(help_text="Null once it has ended.", null=True)),
                ("p_wrong", models.FloatField(null=True)),
                ("why", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "sources",
                    approvals.models.fields.ExactJSONField(
                        default=list, help_text="The messages and results that it rests on."
                    ),
                ),
                (
                    "problem",
                    approvals.models.fields.AnyTextField(
                        blank=True, help_text="Why there is no answer."
                    ),
                ),
                (
                    "is_void",
                    models.BooleanField(default=False, help_text="The action has been edited."),
                ),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("ends_by__isnull", False)),
                        fields=["ends_by"],
                        name="opinion_unended",
                    ),
                    models.Index(fields=["reader"], name="opinion_by_reader"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("p_wrong", None), ("p_wrong__range", (0, 1)), _connector="OR"
                        ),
                        name="opinion_is_a_chance",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="StoredAnswer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reader", models.CharField(max_length=32)),
                (
                    "subject",
                    models.CharField(
                        help_text="An action's id, or a digest of the case.", max_length=36
                    ),
                ),
                ("p_wrong", models.FloatField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("reader"), models.F("subject"), name="one_answer_per_case"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Suspension",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rule", models.CharField(help_text="Its name, in lower case.", max_length=450)),
                (
                    "spared",
                    approvals.models.fields.ExactJSONField(
                        default=list, help_text="The others like it at the time."
                    ),
                ),
                ("missed", models.PositiveIntegerField()),
                ("caught", models.PositiveIntegerField()),
                ("suspended_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("resumed_at", models.DateTimeField(null=True)),
                (
                    "resumed_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["suspended_at"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("rule"),
                        condition=models.Q(("resumed_at", None)),
                        name="one_suspension_per_rule",
                    )
                ],
            },
        ),
        migrations.RunPython(keep_only_rates_per_tool),
        migrations.RunPython(tell_admins_of_suspensions),
    ]
