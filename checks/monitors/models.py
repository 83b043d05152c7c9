from django.db import models

from catalog.models import Connection


class Monitor(models.Model):
    """The schedule and the latest scan of a check of the kind `monitor`."""

    listed_check = models.OneToOneField("checks.Check", models.CASCADE, related_name="monitor")
    is_off = models.BooleanField(default=False)  # By an owner's choice.
    downstream = models.PositiveIntegerField(default=0)  # Those with more are scanned first.
    due_at = models.DateTimeField(null=True, db_index=True)
    is_requested = models.BooleanField(default=False)  # Its next scan trusts no metadata.
    lease_until = models.DateTimeField(null=True)
    skipped = models.TextField(blank=True)  # Why its last scan did not measure it.
    scanned_at = models.DateTimeField(null=True)
    # That scan's status, and the address and name of what it read, so that tables can be counted
    # by state in SQL. The status is empty once the monitor has been tuned.
    status = models.TextField(blank=True, db_default="")
    source = models.TextField(blank=True, db_default="")
    # The last scans that found anything different, earlier rows different, and a failure over.
    changed_at = models.DateTimeField(null=True)
    restated_at = models.DateTimeField(null=True)
    repaired_at = models.DateTimeField(null=True)
    profile = models.JSONField(null=True)  # A TableProfile.


class MonitorHistory(models.Model):
    """What is normal for one definition of a monitor."""

    name = models.TextField(db_index=True)
    digest = models.TextField(unique=True)
    state = models.JSONField()  # A History.


class ScanUsage(models.Model):
    """What monitors cost on one connection in one day, in UTC."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    day = models.DateField()
    seconds = models.FloatField(default=0)
    bytes = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint("connection", "day", name="usage_once_a_day")]
