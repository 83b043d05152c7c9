import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("catalog", "0001_initial"),
        ("incidents", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Cursor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("name", models.TextField(db_index=True)),
                ("title", models.TextField()),
                ("segment", models.TextField(blank=True)),
                (
                    "labels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
                ("names_asset", models.TextField(blank=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("firing", "Firing"),
                            ("recovered", "Recovered"),
                            ("silent", "Ended without data"),
                        ]
                    ),
                ),
                ("at", models.DateTimeField()),
                ("severity", models.TextField(blank=True)),
                ("value", models.FloatField(null=True)),
                ("link", models.TextField(blank=True)),
                ("about", models.JSONField(default=dict)),
                ("heard_at", models.DateTimeField(db_index=True)),
                ("has_fired", models.BooleanField(default=False)),
                ("problem", models.TextField(blank=True)),
                ("catalog_seen", models.BigIntegerField(default=0)),
                ("is_dismissed", models.BooleanField(default=False)),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alerts",
                        to="catalog.connection",
                    ),
                ),
                (
                    "counts_as",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.check",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AlertRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("written", models.JSONField()),
                (
                    "asset",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.asset",
                    ),
                ),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.connection",
                    ),
                ),
                (
                    "through",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.check",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Firing",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("about", models.JSONField()),
                ("heard_at", models.DateTimeField()),
                (
                    "alert",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="firings",
                        to="integrations.alert",
                    ),
                ),
                (
                    "counts_as",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.check",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Service",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("lease_until", models.DateTimeField(null=True)),
                ("paused_until", models.DateTimeField(null=True)),
                ("remembered", models.JSONField(default=dict)),
                ("problem", models.TextField(blank=True)),
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="service",
                        to="catalog.connection",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rota",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("schedule", models.TextField()),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("shift_ends_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "team",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rota",
                        to="accounts.party",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rotas",
                        to="integrations.service",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PullRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("repository", models.TextField()),
                ("number", models.PositiveIntegerField()),
                ("version", models.TextField(blank=True)),
                ("comment", models.BigIntegerField(null=True)),
                ("comment_digest", models.TextField(blank=True)),
                ("is_merge_recorded", models.BooleanField(default=False)),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="pull_requests",
                        to="integrations.service",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Post",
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
                            ("ask", "Request for approval"),
                            ("reminder", "Reminder"),
                            ("task", "Step to carry out"),
                            ("release", "Hold to release"),
                            ("news", "News of a fix"),
                            ("thread", "Channel thread"),
                            ("refresh", "Update of a message"),
                            ("notice", "Answer to a click"),
                            ("page", "Page"),
                            ("resolve", "Resolution of a page"),
                            ("note", "Note on a page"),
                            ("webhook", "Reading a webhook"),
                            ("instead", "Email in place of a page or thread"),
                            ("case", "Comment on a case"),
                            ("confirm", "Confirming a recovery"),
                            ("pull_request", "Reading a pull request"),
                            ("stop", "News of the stop"),
                            ("test", "Test"),
                        ]
                    ),
                ),
                (
                    "shows",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                ("channel", models.TextField(blank=True)),
                ("ts", models.TextField(blank=True)),
                ("digest", models.TextField(blank=True)),
                ("is_final", models.BooleanField(default=False)),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="incidents.incident",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="posts",
                        to="integrations.service",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Page",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason", models.TextField()),
                ("is_urgent", models.BooleanField()),
                ("dedup_key", models.TextField(unique=True)),
                ("summary", models.TextField(blank=True)),
                ("digest", models.TextField(blank=True)),
                ("their_id", models.TextField(blank=True, db_index=True)),
                ("is_resolved", models.BooleanField(default=False)),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="pages",
                        to="incidents.incident",
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="pages",
                        to="integrations.service",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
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
                            ("ask", "Request for approval"),
                            ("reminder", "Reminder"),
                            ("task", "Step to carry out"),
                            ("release", "Hold to release"),
                            ("news", "News of a fix"),
                            ("thread", "Channel thread"),
                            ("refresh", "Update of a message"),
                            ("notice", "Answer to a click"),
                            ("page", "Page"),
                            ("resolve", "Resolution of a page"),
                            ("note", "Note on a page"),
                            ("webhook", "Reading a webhook"),
                            ("instead", "Email in place of a page or thread"),
                            ("case", "Comment on a case"),
                            ("confirm", "Confirming a recovery"),
                            ("pull_request", "Reading a pull request"),
                            ("stop", "News of the stop"),
                            ("test", "Test"),
                        ]
                    ),
                ),
                ("about", models.JSONField(default=dict)),
                ("lane", models.TextField()),
                ("once", models.TextField(null=True, unique=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("queued", "Queued"),
                            ("sending", "Sending"),
                            ("sent", "Sent"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                    ),
                ),
                ("failures", models.PositiveIntegerField(default=0)),
                ("is_overdue", models.BooleanField(default=False)),
                ("error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="incidents.incident",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "service",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="integrations.service",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(
                condition=models.Q(("problem", ""), _negated=True),
                fields=["id"],
                name="alert_unplaced",
            ),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                models.F("connection"), models.F("key"), name="alert_kept_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="pullrequest",
            constraint=models.UniqueConstraint(
                models.F("service"),
                models.F("repository"),
                models.F("number"),
                name="pull_request_once",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("finished_at", None)),
                fields=["service", "lane", "id"],
                name="delivery_due",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("status", "failed")), fields=["id"], name="delivery_failed"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["service", "-finished_at"], name="delivery_by_service"),
        ),
    ]
