import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("approvals", "0001_initial"),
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
