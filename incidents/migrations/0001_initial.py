import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("catalog", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("rule", models.JSONField()),
                ("every", models.DurationField(null=True)),
                ("timeout", models.DurationField(null=True)),
                (
                    "severity",
                    models.TextField(
                        choices=[
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                            ("critical", "Critical"),
                        ],
                        default="high",
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("is_blind", models.BooleanField(db_index=True, default=False)),
                ("muted_until", models.DateTimeField(null=True)),
                ("memory", models.JSONField(default=dict)),
                (
                    "asset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="checks",
                        to="catalog.asset",
                    ),
                ),
            ],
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
                    "kind",
                    models.TextField(
                        choices=[
                            ("incident", "Incident"),
                            ("change", "Planned change"),
                            ("undo", "Undo"),
                            ("emergency", "Emergency"),
                        ],
                        default="incident",
                    ),
                ),
                ("title", models.TextField()),
                ("description", models.TextField(blank=True)),
                (
                    "severity",
                    models.TextField(
                        choices=[
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                            ("critical", "Critical"),
                        ]
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[("open", "Open"), ("resolved", "Resolved"), ("closed", "Closed")],
                        default="open",
                    ),
                ),
                (
                    "phase",
                    models.TextField(
                        choices=[
                            ("needs_fix", "Needs a fix"),
                            ("awaiting_approval", "Awaiting approval"),
                            ("returned", "Fix denied"),
                            ("stalled", "Stalled"),
                            ("fixing", "Fix under way"),
                            ("step_failed", "Step failed"),
                            ("step_unknown", "Outcome unknown"),
                            ("access_live", "Access granted"),
                            ("verifying", "Verifying"),
                            ("verification_failed", "Verification failed"),
                            ("verified", "Verified"),
                            ("recovered", "Recovered"),
                            ("unverified", "Closed unverified"),
                            ("merged", "Merged"),
                            ("completed", "Carried out"),
                            ("undone", "Undone"),
                            ("withdrawn", "Withdrawn"),
                            ("reviewed", "Reviewed"),
                            ("disputed", "Disputed"),
                        ],
                        default="needs_fix",
                    ),
                ),
                ("opened_at", models.DateTimeField(db_index=True)),
                ("opened_by_check", models.BooleanField(default=False)),
                ("stays_apart", models.BooleanField(default=False)),
                ("signalled_at", models.DateTimeField(null=True)),
                ("needs_diagnosis", models.BooleanField(default=True)),
                ("catalog_seen", models.BigIntegerField(default=0)),
                ("changes_seen", models.BigIntegerField(default=0)),
                ("awaits_playbook", models.BooleanField(default=False)),
                ("fixed_by_hand_at", models.DateTimeField(null=True)),
                ("verifying_since", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "asset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="incidents",
                        to="catalog.asset",
                    ),
                ),
                (
                    "merged_into",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CheckRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("frozen", models.JSONField()),
                ("digest", models.TextField()),
                (
                    "purpose",
                    models.TextField(
                        choices=[
                            ("monitor", "Monitor"),
                            ("baseline", "Baseline"),
                            ("gate", "Gate"),
                            ("verification", "Verification"),
                            ("probe", "Probe"),
                        ]
                    ),
                ),
                ("scan", models.TextField()),
                ("timeout", models.PositiveIntegerField()),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("passed", "Passed"),
                            ("failed", "Failed"),
                            ("error", "Error"),
                            ("no_data", "No Data"),
                            ("learning", "Learning"),
                        ],
                        default="queued",
                    ),
                ),
                ("value", models.FloatField(null=True)),
                ("summary", models.TextField(blank=True)),
                ("profile", models.JSONField(default=dict)),
                ("awaits_signal", models.BooleanField(default=False)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("lease_until", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="incidents.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="MetricPoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("series", models.TextField()),
                ("segment", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
                ("value", models.FloatField()),
                ("low", models.FloatField(null=True)),
                ("high", models.FloatField(null=True)),
                ("is_anomalous", models.BooleanField(default=False)),
                ("is_trusted", models.BooleanField(default=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("series"),
                        models.F("at"),
                        models.F("segment"),
                        name="point_recorded_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ProofCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("frozen", models.JSONField()),
                ("digest", models.TextField()),
                ("is_signal", models.BooleanField(default=False)),
                ("is_binding", models.BooleanField(default=False)),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="proof",
                        to="incidents.incident",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["status", "-id"], name="incident_by_status"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["phase", "-id"], name="incident_by_phase"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["kind", "-id"], name="incident_by_kind"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(
                condition=models.Q(("awaits_playbook", True)), fields=["id"], name="awaits_playbook"
            ),
        ),
        migrations.AddIndex(
            model_name="checkrun",
            index=models.Index(fields=["name", "-started_at"], name="run_by_check"),
        ),
        migrations.AddIndex(
            model_name="checkrun",
            index=models.Index(
                condition=models.Q(("finished_at", None)), fields=["scan"], name="run_unfinished"
            ),
        ),
        migrations.AddIndex(
            model_name="checkrun",
            index=models.Index(
                condition=models.Q(("finished_at", None)), fields=["name"], name="run_under_way"
            ),
        ),
        migrations.AddIndex(
            model_name="checkrun",
            index=models.Index(
                condition=models.Q(("awaits_signal", True)), fields=["id"], name="run_awaits_signal"
            ),
        ),
        migrations.AddConstraint(
            model_name="proofcheck",
            constraint=models.UniqueConstraint(
                models.F("name"), models.F("incident"), name="proof_check_once"
            ),
        ),
    ]
