import uuid

import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import approvals.models.audit
import approvals.models.fields
import approvals.values.masking


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "There is already a user with this name."},
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                ("email", models.EmailField(blank=True, max_length=254)),
                (
                    "former_emails",
                    approvals.models.fields.ExactJSONField(
                        blank=True, default=list, editable=False
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("agent", "Agent: an application that starts and reads its own runs"),
                            ("reviewer", "Reviewer: also sees the queue and decides"),
                            ("admin", "Admin: also changes the policy and users"),
                        ],
                        default="reviewer",
                        max_length=10,
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Users are never deleted. Clear this to end their logins and tokens.",
                        verbose_name="active",
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Rules route reviews to groups.",
                        related_name="members",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "ordering": ["username"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("role__in", ["agent", "reviewer", "admin"])),
                        name="user_role_is_known",
                    ),
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("username"),
                        name="user_name_is_unique_in_any_case",
                        violation_error_message="There is already a user with this name.",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                ("document", models.TextField()),
                ("comment", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "authors",
                    approvals.models.fields.ExactJSONField(
                        default=dict, help_text="Who drafted each changed entry, by key."
                    ),
                ),
                ("published_by", models.CharField(max_length=200)),
                ("published_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="DraftChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=200, unique=True)),
                (
                    "value",
                    approvals.models.fields.ExactJSONField(
                        help_text="Null removes the entry.", null=True
                    ),
                ),
                (
                    "was",
                    approvals.models.fields.ExactJSONField(
                        help_text="What was in force when it was edited.", null=True
                    ),
                ),
                ("edited_by", models.CharField(max_length=200)),
                ("edited_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="PrunedThread",
            fields=[
                ("thread", models.UUIDField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="Analysis",
            fields=[
                (
                    "kind",
                    models.CharField(
                        choices=[("backtest", "Backtest"), ("training", "Training")],
                        max_length=10,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("subject", approvals.models.fields.ExactJSONField(default=dict)),
                ("ticket", models.UUIDField(default=uuid.uuid4)),
                ("due_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("done", models.PositiveBigIntegerField(default=0)),
                ("total", models.PositiveBigIntegerField(default=0)),
                ("result", approvals.models.fields.ExactJSONField(null=True)),
                ("error", approvals.models.fields.AnyTextField(blank=True)),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name_plural": "analyses",
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("kind__in", ["backtest", "training"])),
                        name="analysis_kind_is_known",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="LearnedModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("weights", approvals.models.fields.ExactJSONField()),
                (
                    "trade_offs",
                    approvals.models.fields.ExactJSONField(help_text="Cross-validated, by method."),
                ),
                (
                    "held_out",
                    approvals.models.fields.ExactJSONField(
                        help_text="Each judged action's risk, by a model that never saw it."
                    ),
                ),
                ("judged", models.PositiveIntegerField()),
                ("wrong", models.PositiveIntegerField()),
                ("trained_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="AuditHead",
            fields=[
                (
                    "id",
                    models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False),
                ),
                ("position", models.BigIntegerField(default=0)),
                ("link", models.CharField(blank=True, max_length=64)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("id", 1)), name="only_one_chain")
                ],
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("name", models.CharField(max_length=150, primary_key=True, serialize=False)),
                ("load_error", approvals.models.fields.AnyTextField(blank=True)),
                ("nodes", approvals.models.fields.ExactJSONField(default=list)),
                ("input_schema", approvals.models.fields.ExactJSONField(default=dict)),
                ("state_schema", approvals.models.fields.ExactJSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Tool",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=150)),
                ("name", models.CharField(max_length=150)),
                ("declared", approvals.models.fields.ExactJSONField(blank=True, null=True)),
                ("schema", approvals.models.fields.ExactJSONField(default=dict)),
            ],
            options={
                "ordering": ["agent", "name"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("agent"), models.F("name"), name="one_tool_per_agent_and_name"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SavedReason",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "text",
                    models.CharField(
                        help_text="The agent reads this, so say what to do.", max_length=300
                    ),
                ),
                (
                    "tool",
                    models.CharField(
                        blank=True,
                        help_text="Offer it for this tool only. Empty means all.",
                        max_length=150,
                    ),
                ),
            ],
            options={
                "verbose_name": "saved rejection reason",
                "ordering": ["-tool", "text"],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField(db_index=True)),
                ("agent", models.CharField(max_length=150)),
                ("tool", models.CharField(max_length=150)),
                ("measure", models.CharField(max_length=12)),
                ("key", approvals.models.fields.AnyTextField()),
                ("outcome", models.CharField(max_length=10)),
                ("total", models.PositiveIntegerField()),
                ("seconds", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="TallyProgress",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("until", models.DateTimeField(null=True)),
                ("revision", models.PositiveBigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("alive_until", models.DateTimeField()),
                (
                    "swept_at",
                    models.DateTimeField(help_text="When it last finished a sweep.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "prefix",
                    models.CharField(help_text="The token's first characters.", max_length=16),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "API token",
            },
        ),
        migrations.CreateModel(
            name="IdempotentRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("digest", models.CharField(max_length=64)),
                (
                    "result_id",
                    models.UUIDField(help_text="The run, action or review that it returned."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("user"), models.F("key"), name="one_request_per_key"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="KillSwitch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "agent",
                    models.CharField(
                        blank=True, help_text="Empty means every agent.", max_length=150
                    ),
                ),
                (
                    "tool",
                    models.CharField(
                        blank=True, help_text="Empty means every tool.", max_length=150
                    ),
                ),
                ("reason", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "engaged_by",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("engaged_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("released_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name_plural": "kill switches",
                "ordering": ["-engaged_at"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("agent"),
                        models.F("tool"),
                        condition=models.Q(("released_at", None)),
                        name="one_switch_per_scope",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Trust",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("person", models.CharField(max_length=400)),
                ("completed_runs", models.PositiveIntegerField(default=0)),
                ("approved", models.PositiveIntegerField(default=0)),
                ("rejected", models.PositiveIntegerField(default=0)),
                ("open_incidents", models.PositiveIntegerField(default=0)),
                (
                    "pinned",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("supervised", "Supervised"),
                            ("standard", "Standard"),
                            ("autonomous", "Autonomous"),
                        ],
                        help_text="Holds this person at one level, whatever their record.",
                        max_length=12,
                        verbose_name="pinned level",
                    ),
                ),
                ("reset_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name": "autonomy level",
                "ordering": ["person"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("account"), models.F("person"), name="one_trust_per_person"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "medium",
                    models.CharField(
                        choices=[("mail", "Mail"), ("channel", "Channel"), ("webhook", "Webhook")],
                        max_length=10,
                    ),
                ),
                ("name", models.CharField(max_length=150)),
                (
                    "user",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="mailbox",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
                (
                    "topics",
                    approvals.models.fields.ExactJSONField(
                        help_text="Null until a person has chosen their mail.", null=True
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                ("url", models.TextField(blank=True)),
                ("signing_secret", models.CharField(blank=True, max_length=100)),
                ("service", models.CharField(blank=True, max_length=255)),
                ("claimed_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("quiet_until", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("medium__in", ["mail", "channel", "webhook"])),
                        name="destination_medium_is_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("medium", "mail"), ("url", ""), ("user__isnull", False)),
                            models.Q(
                                models.Q(("medium", "mail"), _negated=True),
                                ("user", None),
                                models.Q(("url", ""), _negated=True),
                            ),
                            _connector="OR",
                        ),
                        name="destinations_have_a_user_or_a_url",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("agent", models.CharField(max_length=150)),
                ("thread", models.UUIDField(db_index=True, default=uuid.uuid4)),
                ("input", approvals.models.fields.ExactJSONField(null=True)),
                (
                    "options",
                    approvals.models.fields.ExactJSONField(
                        default=dict, help_text="What the terminal's flags added."
                    ),
                ),
                (
                    "elsewhere",
                    models.BooleanField(
                        default=False,
                        help_text="It holds one action of an agent that no worker runs.",
                    ),
                ),
                ("title", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "started_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("on_behalf_of", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "trust",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.trust",
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("error", approvals.models.fields.AnyTextField(blank=True)),
                ("traceback", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "retryable",
                    models.BooleanField(
                        default=True, help_text="Not once the graph ignored a pause."
                    ),
                ),
                (
                    "secrets",
                    approvals.models.fields.SecretsField(default=approvals.values.masking.Secrets),
                ),
                ("rating", models.PositiveSmallIntegerField(null=True)),
                ("rating_comment", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "rated_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "pruned_at",
                    models.DateTimeField(help_text="When its content was removed.", null=True),
                ),
                (
                    "simulated",
                    models.BooleanField(default=False, help_text="Part of the demo's history."),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("woken", models.BooleanField(default=False)),
                ("lease", models.PositiveIntegerField(default=0)),
                ("mid_step", models.BooleanField(default=False)),
                ("crashes", models.PositiveSmallIntegerField(default=0)),
            ],
            options={
                "ordering": ["-created_at"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["due_at"],
                        name="run_due",
                    ),
                    models.Index(
                        condition=models.Q(("rating__isnull", False)),
                        fields=["created_at"],
                        name="run_rated",
                    ),
                    models.Index(
                        condition=models.Q(("simulated", True)),
                        fields=["created_at"],
                        name="run_simulated",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "status__in",
                                [
                                    "queued",
                                    "running",
                                    "waiting",
                                    "completed",
                                    "failed",
                                    "cancelled",
                                ],
                            )
                        ),
                        name="run_status_is_known",
                    ),
                    models.UniqueConstraint(
                        models.F("thread"),
                        condition=models.Q(("status__in", ("queued", "running", "waiting"))),
                        name="one_live_run_per_thread",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status__in", ["queued", "running"]), _negated=True),
                            ("due_at__isnull", False),
                            _connector="OR",
                        ),
                        name="the_sweep_can_find_every_busy_run",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("rating__range", (1, 5))), name="rating_is_1_to_5"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[],
            options={
                "proxy": True,
            },
            bases=("approvals.destination",),
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[],
            options={
                "proxy": True,
            },
            bases=("approvals.destination",),
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="approvals.run",
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("checkpoint", models.CharField(max_length=64)),
                ("nodes", approvals.models.fields.ExactJSONField(default=list)),
                ("patch", approvals.models.fields.ExactJSONField(default=list)),
                ("next_nodes", approvals.models.fields.ExactJSONField(default=list)),
                ("unmerged_keys", approvals.models.fields.ExactJSONField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["number"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("run"), models.F("number"), name="steps_are_numbered"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="actions",
                        to="approvals.run",
                    ),
                ),
                ("scope", models.CharField(max_length=64)),
                ("position", models.PositiveIntegerField()),
                ("checkpoint", models.CharField(max_length=64)),
                ("agent", models.CharField(max_length=150)),
                ("tool", models.CharField(max_length=150)),
                ("session", models.CharField(max_length=200)),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("on_behalf_of", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "trust",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.trust",
                    ),
                ),
                ("proposed_args", approvals.models.fields.ExactJSONField()),
                (
                    "args",
                    approvals.models.fields.ExactJSONField(
                        help_text="The arguments that run, with any edits."
                    ),
                ),
                ("declared", approvals.models.fields.ExactJSONField(null=True)),
                (
                    "secrets",
                    approvals.models.fields.SecretsField(default=approvals.values.masking.Secrets),
                ),
                ("idempotent", models.BooleanField(help_text="The tool takes an idempotency key.")),
                (
                    "policy_version",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.policyversion",
                    ),
                ),
                ("assessed", approvals.models.fields.ExactJSONField()),
                ("tier", models.CharField(max_length=5)),
                ("basis", models.CharField(max_length=10)),
                ("score", models.DecimalField(decimal_places=2, max_digits=3)),
                ("cost", models.DecimalField(decimal_places=6, max_digits=19)),
                ("cap_key", models.CharField(blank=True, max_length=32)),
                (
                    "trust_snapshot",
                    approvals.models.fields.ExactJSONField(
                        help_text="The person's trust when it was proposed.", null=True
                    ),
                ),
                ("learned_risk", models.FloatField(null=True)),
                ("learned_reasons", approvals.models.fields.ExactJSONField(null=True)),
                ("confidence", models.DecimalField(decimal_places=2, max_digits=3, null=True)),
                (
                    "floored",
                    models.BooleanField(default=False, help_text="A floor asked for a review."),
                ),
                (
                    "spot_check_rate",
                    models.DecimalField(
                        decimal_places=6,
                        default=0,
                        help_text="Its chance of being spot-checked.",
                        max_digits=7,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("executing", "Executing"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("unknown", "Outcome unknown"),
                            ("released", "Released to the graph"),
                            ("rejected", "Rejected"),
                            ("answered", "Answered"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                            ("denied", "Denied"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "held",
                    models.BooleanField(default=False, help_text="Stopped by the kill switch."),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                (
                    "reason",
                    approvals.models.fields.AnyTextField(
                        blank=True, help_text="Why it was refused, or how it failed."
                    ),
                ),
                ("result", approvals.models.fields.ExactJSONField(null=True)),
                ("replay", models.BinaryField(null=True)),
                (
                    "failed_its_run",
                    models.BooleanField(default=False, help_text="The graph let its error out."),
                ),
                (
                    "follows_an_error",
                    models.BooleanField(default=False, help_text="Its step may be a retry."),
                ),
                (
                    "may_have_run",
                    models.BooleanField(
                        default=False, help_text="It was set to be retried by key."
                    ),
                ),
                (
                    "interrupts",
                    models.PositiveSmallIntegerField(
                        default=0, help_text="Raised by the tool itself."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "approved_at",
                    models.DateTimeField(help_text="When a person approved it.", null=True),
                ),
                ("ended_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["created_at"],
                "indexes": [
                    models.Index(fields=["created_at"], name="action_by_time"),
                    models.Index(fields=["session", "created_at"], name="action_by_session"),
                    models.Index(
                        condition=models.Q(("trust__isnull", False)),
                        fields=["trust", "tool", "created_at"],
                        name="action_by_person",
                    ),
                    models.Index(
                        condition=models.Q(("cap_key", ""), _negated=True),
                        fields=["cap_key", "created_at"],
                        name="action_by_cap",
                    ),
                    models.Index(
                        condition=models.Q(("held", True)), fields=["run"], name="action_held"
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "status__in",
                                [
                                    "pending",
                                    "approved",
                                    "executing",
                                    "succeeded",
                                    "failed",
                                    "unknown",
                                    "released",
                                    "rejected",
                                    "answered",
                                    "expired",
                                    "cancelled",
                                    "denied",
                                ],
                            )
                        ),
                        name="action_status_is_known",
                    ),
                    models.UniqueConstraint(
                        models.F("run"),
                        models.F("scope"),
                        models.F("position"),
                        name="one_action_per_call",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("cost__gte", 0)), name="cost_is_not_negative"
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("attempts", 0),
                            ("tier", "auto"),
                            ("approved_at__isnull", False),
                            _connector="OR",
                        ),
                        name="only_approved_actions_are_attempted",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Subject",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="subjects",
                        to="approvals.action",
                    ),
                ),
                ("key", models.CharField(max_length=32)),
            ],
            options={
                "indexes": [models.Index(fields=["key"], name="subject_by_key")],
            },
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reviews",
                        to="approvals.run",
                    ),
                ),
                (
                    "action",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reviews",
                        to="approvals.action",
                    ),
                ),
                ("key", models.CharField(max_length=200)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("breakpoint", "Breakpoint"),
                            ("output", "Draft"),
                            ("handover", "Handover"),
                            ("unknown_outcome", "Unknown outcome"),
                            ("spot_check", "Spot check"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("answered", "Answered"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                ("agent", models.CharField(max_length=150)),
                ("tool", models.CharField(blank=True, max_length=150)),
                ("title", approvals.models.fields.AnyTextField()),
                ("prompt", approvals.models.fields.AnyTextField(blank=True)),
                ("keywords", approvals.models.fields.AnyTextField(blank=True)),
                ("payload", approvals.models.fields.ExactJSONField(null=True)),
                ("verdicts", approvals.models.fields.ExactJSONField(default=list)),
                (
                    "schema",
                    approvals.models.fields.ExactJSONField(
                        help_text="What an edit or an answer must fit.", null=True
                    ),
                ),
                (
                    "choices",
                    approvals.models.fields.ExactJSONField(
                        help_text="The only answers allowed.", null=True
                    ),
                ),
                (
                    "buttons",
                    approvals.models.fields.ExactJSONField(
                        default=dict, help_text="Ready-made answers, by label."
                    ),
                ),
                ("raised_by_graph", models.BooleanField(default=False)),
                ("tier", models.CharField(max_length=5)),
                ("score", models.DecimalField(decimal_places=2, max_digits=3, null=True)),
                ("reasons", approvals.models.fields.ExactJSONField(default=list)),
                (
                    "independent",
                    models.BooleanField(default=False, help_text="The requester cannot approve."),
                ),
                ("needs_confirmation", models.BooleanField(default=False)),
                ("requester_answers", models.BooleanField(default=False)),
                (
                    "assignee",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("claim_expires_at", models.DateTimeField(null=True)),
                (
                    "escalated_to",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
                ("checkpoint", models.CharField(blank=True, max_length=64)),
                ("step", models.PositiveIntegerField(null=True)),
                ("in_subgraph", models.BooleanField(default=False)),
                ("subgraph_state", approvals.models.fields.ExactJSONField(null=True)),
                ("state_edit", approvals.models.fields.ExactJSONField(null=True)),
                (
                    "state_edit_checked",
                    models.BooleanField(default=False, help_text="A worker has tried it."),
                ),
                (
                    "state_on_verdict",
                    approvals.models.fields.ExactJSONField(
                        help_text="From the policy, for a breakpoint.", null=True
                    ),
                ),
                ("answer", approvals.models.fields.ExactJSONField(null=True)),
                ("reason", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "problem",
                    approvals.models.fields.AnyTextField(
                        blank=True, help_text="Why a worker reopened it."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("urgent_at", models.DateTimeField()),
                ("remind_at", models.DateTimeField(null=True)),
                ("reminded_at", models.DateTimeField(null=True)),
                ("escalate_at", models.DateTimeField(null=True)),
                ("escalated_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("closed_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["created_at", "id"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "open")),
                        fields=["urgent_at", "id"],
                        name="review_queue",
                    ),
                    models.Index(
                        condition=models.Q(("status", "open"), ("kind", "spot_check")),
                        fields=["urgent_at", "id"],
                        name="review_spot_checks",
                    ),
                    models.Index(fields=["created_at", "id"], name="review_by_time"),
                    models.Index(fields=["closed_at"], name="review_history"),
                    models.Index(fields=["agent", "tool", "closed_at"], name="review_by_tool"),
                    models.Index(
                        condition=models.Q(("status", "open"), ("remind_at__isnull", False)),
                        fields=["remind_at"],
                        name="review_remind_at",
                    ),
                    models.Index(
                        condition=models.Q(("status", "open"), ("escalate_at__isnull", False)),
                        fields=["escalate_at"],
                        name="review_escalate_at",
                    ),
                    models.Index(
                        condition=models.Q(("status", "open"), ("expires_at__isnull", False)),
                        fields=["expires_at"],
                        name="review_expires_at",
                    ),
                    models.Index(
                        condition=models.Q(("status", "open"), ("claim_expires_at__isnull", False)),
                        fields=["claim_expires_at"],
                        name="review_claim_expires_at",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            (
                                "status__in",
                                [
                                    "open",
                                    "approved",
                                    "rejected",
                                    "answered",
                                    "expired",
                                    "cancelled",
                                ],
                            )
                        ),
                        name="review_status_is_known",
                    ),
                    models.CheckConstraint(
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
                                ],
                            )
                        ),
                        name="review_kind_is_known",
                    ),
                    models.UniqueConstraint(
                        models.F("run"), models.F("key"), name="one_review_per_pause"
                    ),
                    models.UniqueConstraint(
                        models.F("action"),
                        condition=models.Q(("status", "open")),
                        name="one_open_review_per_action",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status", "open"), ("closed_at", None)),
                            models.Q(
                                models.Q(("status", "open"), _negated=True),
                                ("closed_at__isnull", False),
                            ),
                            _connector="OR",
                        ),
                        name="closed_reviews_say_when",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="incidents",
                        to="approvals.run",
                    ),
                ),
                (
                    "action",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="incidents",
                        to="approvals.action",
                    ),
                ),
                ("agent", models.CharField(blank=True, max_length=150)),
                ("tool", models.CharField(blank=True, max_length=150)),
                ("what_happened", approvals.models.fields.AnyTextField()),
                (
                    "severity",
                    models.CharField(
                        choices=[
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                            ("critical", "Critical"),
                        ],
                        default="medium",
                        max_length=10,
                    ),
                ),
                ("cost", models.DecimalField(decimal_places=6, max_digits=19, null=True)),
                (
                    "preventable",
                    models.CharField(
                        choices=[("yes", "Yes"), ("no", "No"), ("unsure", "Not sure")],
                        default="unsure",
                        help_text="Whether a review would have stopped it.",
                        max_length=10,
                    ),
                ),
                ("fix", approvals.models.fields.AnyTextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("resolved", "Resolved"),
                            ("dismissed", "Dismissed"),
                        ],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                (
                    "opened_by",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("closed_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-created_at", "-id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("status__in", ["open", "resolved", "dismissed"])),
                        name="incident_status_is_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("severity__in", ["low", "medium", "high", "critical"])),
                        name="incident_severity_is_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("preventable__in", ["yes", "no", "unsure"])),
                        name="incident_preventable_is_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("action", None), ("run__isnull", False), _connector="OR"
                        ),
                        name="incident_names_its_run",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Quorum",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quorums",
                        to="approvals.review",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
                ("count", models.PositiveSmallIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("kind", models.CharField(max_length=40)),
                ("actor", models.CharField(max_length=200)),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="approvals.run",
                    ),
                ),
                (
                    "action",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.action",
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="approvals.review",
                    ),
                ),
                ("data", approvals.models.fields.ExactJSONField(default=dict)),
                ("digest", approvals.models.audit.DigestField(max_length=64)),
                ("position", models.BigIntegerField(null=True)),
                ("link", models.CharField(blank=True, max_length=64)),
            ],
            options={
                "ordering": ["id"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("position", None)), fields=["id"], name="event_unsealed"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("position"),
                        condition=models.Q(("position__isnull", False)),
                        name="one_event_per_position",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="approvals.review",
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("approve", "Approved"),
                            ("reject", "Rejected"),
                            ("answer", "Answered"),
                            ("edit", "Edited"),
                        ],
                        max_length=10,
                    ),
                ),
                ("reason", approvals.models.fields.AnyTextField(blank=True)),
                ("answer", approvals.models.fields.ExactJSONField(null=True)),
                ("before", approvals.models.fields.ExactJSONField(null=True)),
                ("after", approvals.models.fields.ExactJSONField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seconds", models.FloatField(null=True)),
                (
                    "streak",
                    models.PositiveIntegerField(
                        default=0, help_text="Very fast approvals in a row."
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "indexes": [
                    models.Index(fields=["user", "id"], name="decision_by_user"),
                    models.Index(
                        condition=models.Q(("streak__gte", 10)),
                        fields=["created_at"],
                        name="decision_streaks",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("verdict__in", ["approve", "reject", "answer", "edit"])
                        ),
                        name="decision_verdict_is_known",
                    ),
                    models.UniqueConstraint(
                        models.F("review"),
                        models.F("version"),
                        models.F("user"),
                        condition=models.Q(("verdict", "edit"), _negated=True),
                        name="one_vote_per_person_and_version",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("reason", ""), ("verdict", "reject"), _negated=True),
                        name="rejections_give_a_reason",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="EditedField",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="edited_fields",
                        to="approvals.review",
                    ),
                ),
                ("name", approvals.models.fields.AnyTextField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("review"), models.F("name"), name="one_row_per_edited_field"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="notes",
                        to="approvals.review",
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("text", approvals.models.fields.AnyTextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="OutboxEntry",
            fields=[
                (
                    "event",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="approvals.auditevent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "destination",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="approvals.destination",
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="approvals.auditevent",
                    ),
                ),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("new_review", "New review"),
                            ("reminder", "Reminder"),
                            ("escalation", "Escalation"),
                            ("expiry", "Expiry"),
                            ("unknown_outcome", "Unknown outcome"),
                            ("failed_run", "Failed run"),
                            ("review.opened", "review.opened"),
                            ("review.decided", "review.decided"),
                            ("run.ended", "run.ended"),
                            ("test", "Test"),
                            ("password_reset", "Password reset"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "payload",
                    approvals.models.fields.ExactJSONField(
                        help_text="A webhook's body, the same at every attempt.", null=True
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                            ("skipped", "No longer needed"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("problem", models.TextField(blank=True, help_text="Why the last attempt failed.")),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("attempted_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(
                        fields=["destination", "created_at"], name="delivery_by_destination"
                    ),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["due_at"],
                        name="delivery_due",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("status__in", ["pending", "sent", "failed", "skipped"])
                        ),
                        name="delivery_status_is_known",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("due_at__isnull", False), ("status", "pending")),
                            models.Q(
                                models.Q(("status", "pending"), _negated=True), ("due_at", None)
                            ),
                            _connector="OR",
                        ),
                        name="only_pending_deliveries_fall_due",
                    ),
                ],
            },
        ),
    ]
