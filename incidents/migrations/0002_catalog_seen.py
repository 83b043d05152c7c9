from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("incidents", "0001_initial")]

    operations = [
        migrations.AddField("incident", "catalog_seen", models.BigIntegerField(default=0)),
    ]
