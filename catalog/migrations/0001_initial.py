import datetime

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("kind", models.TextField()),
                ("config", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="DbtTest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("origin", models.TextField()),
                ("key", models.TextField(db_index=True)),
                ("name", models.TextField()),
                ("generic", models.TextField(blank=True)),
                ("column", models.TextField(blank=True)),
                ("subject", models.TextField()),
                (
                    "parents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LineageRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("run_id", models.TextField(unique=True)),
                (
                    "inputs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                (
                    "outputs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("is_complete", models.BooleanField(default=False)),
                ("heard_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="SeenReport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("forget_at", models.DateTimeField(db_index=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Asset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("kind", models.TextField(default="table")),
                ("description", models.TextField(blank=True)),
                ("table", models.TextField(blank=True)),
                ("acts_at", models.TextField(blank=True)),
                ("is_declared", models.BooleanField(default=True)),
                (
                    "stated",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("also_approves", models.ManyToManyField(related_name="+", to="accounts.party")),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="assets",
                        to="accounts.party",
                    ),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="assets",
                        to="catalog.connection",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("is_imported", models.BooleanField(default=False)),
                (
                    "asset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="aliases",
                        to="catalog.asset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ColumnEdge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("upstream_column", models.TextField()),
                ("downstream_column", models.TextField()),
                ("origin", models.TextField()),
                (
                    "downstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="column_sources",
                        to="catalog.asset",
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="catalog.asset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Domain",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                (
                    "level",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (0, "L0 manual"),
                            (1, "L1 observe"),
                            (2, "L2 propose"),
                            (3, "L3 act reversibly"),
                            (4, "L4 autonomous"),
                        ],
                        default=1,
                    ),
                ),
                ("answer_within", models.DurationField(default=datetime.timedelta(seconds=3600))),
                ("approval_lasts", models.DurationField(default=datetime.timedelta(days=1))),
                ("undo_lasts", models.DurationField(default=datetime.timedelta(days=14))),
                ("unasked_per_hour", models.PositiveIntegerField(default=5)),
                (
                    "chain",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("channel", models.TextField(blank=True)),
                (
                    "page_from",
                    models.TextField(
                        choices=[
                            ("low", "Low"),
                            ("medium", "Medium"),
                            ("high", "High"),
                            ("critical", "Critical"),
                        ],
                        default="low",
                    ),
                ),
                (
                    "page",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.connection",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="asset",
            name="domain",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="assets",
                to="catalog.domain",
            ),
        ),
        migrations.CreateModel(
            name="Health",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("holder", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("test_due_at", models.DateTimeField()),
                ("tested_at", models.DateTimeField(null=True)),
                (
                    "test_outcome",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("passed", "Passed"),
                            ("partial", "Partial"),
                            ("failed", "Failed"),
                        ],
                    ),
                ),
                ("test_report", models.TextField(blank=True)),
                ("sync_due_at", models.DateTimeField(null=True)),
                ("synced_at", models.DateTimeField(null=True)),
                (
                    "sync_outcome",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("passed", "Passed"),
                            ("partial", "Partial"),
                            ("failed", "Failed"),
                        ],
                    ),
                ),
                ("sync_report", models.TextField(blank=True)),
                (
                    "sync_notes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("read_at", models.DateTimeField(null=True)),
                ("whole_at", models.DateTimeField(null=True)),
                ("whole_config", models.JSONField(null=True)),
                ("heard_at", models.DateTimeField(null=True)),
                ("refused_at", models.DateTimeField(null=True)),
                ("refusal", models.TextField(blank=True)),
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="health",
                        to="catalog.connection",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("description", models.TextField(blank=True)),
                ("runs", models.TextField()),
                ("parameters", models.JSONField(default=dict)),
                ("is_rerunnable", models.BooleanField(default=False)),
                ("irreversible", models.TextField(blank=True)),
                ("timeout", models.DurationField()),
                ("is_retired", models.BooleanField(default=False)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="catalog.connection",
                    ),
                ),
                ("tests", models.ManyToManyField(related_name="test_jobs", to="catalog.asset")),
                (
                    "undo",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.job",
                    ),
                ),
                ("writes", models.ManyToManyField(related_name="jobs", to="catalog.asset")),
            ],
        ),
        migrations.CreateModel(
            name="OwnershipRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("conditions", models.JSONField(default=dict)),
                (
                    "domain",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.domain",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.party",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Change",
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
                            ("other", "Other"),
                            ("sql_edited", "Sql Edited"),
                            ("column_added", "Column Added"),
                            ("column_removed", "Column Removed"),
                            ("column_retyped", "Column Retyped"),
                            ("column_renamed", "Column Renamed"),
                            ("stopped", "Stopped"),
                        ],
                        default="other",
                    ),
                ),
                (
                    "columns",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("summary", models.TextField()),
                ("link", models.TextField(blank=True)),
                ("happened_at", models.DateTimeField()),
                ("happened_after", models.DateTimeField(null=True)),
                ("recorded_by", models.TextField()),
                ("is_new", models.BooleanField(db_default=True, default=True)),
                (
                    "asset",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="changes",
                        to="catalog.asset",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["asset", "-happened_at"], name="change_by_asset"),
                    models.Index(
                        condition=models.Q(("is_new", True)), fields=["id"], name="change_is_new"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Definition",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("origin", models.TextField()),
                ("key", models.TextField(db_index=True)),
                ("form", models.TextField(blank=True)),
                ("table_name", models.TextField(blank=True, db_index=True)),
                ("database", models.TextField(blank=True)),
                ("store", models.TextField(blank=True)),
                ("host", models.TextField(blank=True)),
                ("relation", models.TextField(blank=True)),
                ("path", models.TextField(blank=True)),
                ("description", models.TextField(blank=True)),
                ("labels", models.JSONField(default=dict)),
                ("code", models.TextField(blank=True)),
                ("compiled_sql", models.TextField(blank=True)),
                ("adapter", models.TextField(blank=True)),
                ("checksums", models.JSONField(default=dict)),
                (
                    "parents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("described_at", models.DateTimeField(null=True)),
                ("columns", models.JSONField(default=list)),
                ("columns_at", models.DateTimeField(null=True)),
                ("column_notes", models.JSONField(default=dict)),
                (
                    "traced_columns",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("trace_asked_at", models.DateTimeField(null=True)),
                ("depth", models.PositiveIntegerField(default=0)),
                ("watched", models.JSONField(null=True)),
                ("state", models.JSONField(null=True)),
                ("copies", models.JSONField(default=list)),
                (
                    "asset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="definitions",
                        to="catalog.asset",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("trace_asked_at__isnull", False)),
                        fields=["depth"],
                        name="definitions_to_trace",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("origin"), models.F("key"), name="defined_once_by_each"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Edge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("origin", models.TextField()),
                (
                    "downstream",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="incoming",
                        to="catalog.asset",
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outgoing",
                        to="catalog.asset",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["downstream", "upstream"], name="edge_by_downstream")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("upstream"),
                        models.F("downstream"),
                        models.F("origin"),
                        name="edge_stated_once",
                    )
                ],
            },
        ),
    ]
