import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
        ("catalog", "0001_initial"),
        ("incidents", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Playbook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("spec", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Retest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("connection", models.JSONField()),
                ("runs", models.TextField()),
                ("parameters", models.JSONField()),
                ("attempt", models.TextField(blank=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("machine", models.TextField(blank=True)),
                ("run_id", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("heard_at", models.DateTimeField(null=True)),
                ("lease_until", models.DateTimeField()),
                ("check_runs", models.ManyToManyField(related_name="+", to="incidents.checkrun")),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="catalog.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("machine", models.TextField()),
                ("run_id", models.TextField(blank=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("silent_since", models.DateTimeField(null=True)),
                ("cancel_asked_by", models.TextField(blank=True)),
                ("is_cancel_sent", models.BooleanField(default=False)),
                ("has_images", models.BooleanField(default=False)),
                (
                    "step",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="execution",
                        to="approvals.step",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("lease_until", None), _negated=True),
                        fields=["lease_until"],
                        name="execution_due",
                    )
                ],
            },
        ),
    ]
