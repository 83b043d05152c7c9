"""Connections, and how their tests and syncs went."""

from datetime import datetime, timedelta

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from connectors.base import Connector
from connectors.registry import CONNECTORS

# The prefix of `origin` on rows that a connection's sync stored.
SYNCED = "sync:"
SYNC_OVERDUE = timedelta(minutes=15)


class Connection(models.Model):
    name = models.TextField(unique=True)
    kind = models.TextField()
    # As written in the settings: secrets are references, never values.
    config = models.JSONField()

    @property
    def connector(self) -> Connector:
        return CONNECTORS[self.kind].model_validate(self.config)

    @property
    def origin(self) -> str:
        return f"{SYNCED}{self.name}"


class Health(models.Model):
    """How a connection's last test and last sync went, and when the next are due."""

    class Outcome(models.TextChoices):
        PASSED = "passed"
        PARTIAL = "partial"
        FAILED = "failed"

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="health")
    holder = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    test_due_at = models.DateTimeField()
    tested_at = models.DateTimeField(null=True)
    test_outcome = models.TextField(choices=Outcome, blank=True)
    test_report = models.TextField(blank=True)
    # Null if its kind has nothing to sync.
    sync_due_at = models.DateTimeField(null=True)
    synced_at = models.DateTimeField(null=True)
    sync_outcome = models.TextField(choices=Outcome, blank=True)
    sync_report = models.TextField(blank=True)
    sync_notes = ArrayField(models.TextField(), default=list)
    # When the last successful or partial read began.
    read_at = models.DateTimeField(null=True)
    # The last complete read, and the settings that it used.
    whole_at = models.DateTimeField(null=True)
    whole_config = models.JSONField(null=True)
    # Its last webhook, and the last that was refused since then.
    heard_at = models.DateTimeField(null=True)
    refused_at = models.DateTimeField(null=True)
    refusal = models.TextField(blank=True)

    @property
    def is_sync_overdue(self) -> bool:
        return self.sync_due_at is not None and timezone.now() > self.sync_due_at + SYNC_OVERDUE

    @property
    def has_sync_trouble(self) -> bool:
        return self.is_sync_overdue or self.sync_outcome not in ("", self.Outcome.PASSED)

    @property
    def sync_sentence(self) -> str:
        lead = {
            "partial": "Only a part was read, so nothing was removed. ",
            "failed": "It failed. ",
        }
        return f"{lead.get(self.sync_outcome, '')}{self.sync_report}"

    def is_current(self, read_at: datetime) -> bool:
        """Whether data read at `read_at` is from the latest sync, and that sync is healthy."""
        has_failed = self.sync_outcome == self.Outcome.FAILED
        return read_at == self.read_at and not has_failed and not self.is_sync_overdue
