from importlib import import_module
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import approvals.models.fields


def put_triggers_back(apps: Any, editor: Any) -> None:
    """SQLite rebuilds the table of decisions for its new verdict, which drops its triggers."""
    if editor.connection.vendor == "sqlite":
        append_only = import_module("approvals.migrations.0002_append_only")
        append_only.unprotect(editor.connection)
        append_only.protect(editor.connection)


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_append_only"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="DigestKey",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False),
                ),
                ("key", models.CharField(max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Recording",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("checkpoint", models.CharField(max_length=64)),
                ("identity", approvals.models.fields.ExactJSONField()),
                ("content", approvals.models.fields.ExactJSONField()),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.RemoveConstraint(
            model_name="decision",
            name="decision_verdict_is_known",
        ),
        migrations.RemoveConstraint(
            model_name="review",
            name="review_kind_is_known",
        ),
        migrations.AddField(
            model_name="action",
            name="code",
            field=approvals.models.fields.AnyTextField(
                blank=True, help_text="The tool's source, once it has paused part-way."
            ),
        ),
        migrations.AddField(
            model_name="action",
            name="identity",
            field=approvals.models.fields.ExactJSONField(
                help_text="By which a replayed node finds it again.", null=True
            ),
        ),
        migrations.AddField(
            model_name="action",
            name="model_call",
            field=models.CharField(
                blank=True,
                help_text="The tool call that LangChain's middleware asked about.",
                max_length=32,
            ),
        ),
        migrations.AddField(
            model_name="action",
            name="paused",
            field=models.BooleanField(
                default=False, help_text="Part-way, and not cleared to restart."
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="code",
            field=approvals.models.fields.AnyTextField(blank=True, help_text="The lines that ask."),
        ),
        migrations.AddField(
            model_name="review",
            name="earlier",
            field=approvals.models.fields.ExactJSONField(
                help_text="What its step asked before, and has left out.", null=True
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="expected",
            field=approvals.models.fields.ExactJSONField(
                help_text="The answers that those lines understand.", null=True
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="identity",
            field=approvals.models.fields.ExactJSONField(
                help_text="By which a replayed node finds it again.", null=True
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="node",
            field=approvals.models.fields.AnyTextField(blank=True, help_text="The node that asks."),
        ),
        migrations.AddField(
            model_name="review",
            name="pending",
            field=approvals.models.fields.ExactJSONField(
                help_text="What a breakpoint's state says is about to be.", null=True
            ),
        ),
        migrations.AddField(
            model_name="review",
            name="rejection",
            field=models.CharField(
                blank=True,
                choices=[
                    ("with_reason", "With Reason"),
                    ("without_reason", "Without Reason"),
                    ("nothing", "Nothing"),
                ],
                max_length=14,
            ),
        ),
        migrations.AlterField(
            model_name="decision",
            name="verdict",
            field=models.CharField(
                choices=[
                    ("approve", "Approved"),
                    ("reject", "Rejected"),
                    ("answer", "Answered"),
                    ("edit", "Edited"),
                    ("same", "Same as before"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="review",
            name="kind",
            field=models.CharField(
                choices=[
                    ("approval", "Approval"),
                    ("question", "Question"),
                    ("breakpoint", "Breakpoint"),
                    ("output", "Draft"),
                    ("handover", "Handover"),
                    ("unknown_outcome", "Unknown outcome"),
                    ("spot_check", "Spot check"),
                    ("rerun", "Rerun"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("verdict__in", ["approve", "reject", "answer", "edit", "same"])
                ),
                name="decision_verdict_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "kind__in",
                        [
                            "approval",
                            "question",
                            "breakpoint",
                            "output",
                            "handover",
                            "unknown_outcome",
                            "spot_check",
                            "rerun",
                        ],
                    )
                ),
                name="review_kind_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="digestkey",
            constraint=models.CheckConstraint(
                condition=models.Q(("id", 1)), name="only_one_digest_key"
            ),
        ),
        migrations.AddField(
            model_name="recording",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="recordings",
                to="approvals.run",
            ),
        ),
        migrations.RunPython(put_triggers_back),
    ]
