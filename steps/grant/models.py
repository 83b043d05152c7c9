from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.utils import timezone

from approvals.models import Step
from catalog.models import Connection


def tables_of(work: dict[str, str]) -> list[str]:
    return work["table"].split("\n")


class TimedAccess(models.Model):
    """Access that has to be revoked at its deadline."""

    expires_at = models.DateTimeField()
    due_at = models.DateTimeField()  # The next try at revoking it.
    error = models.TextField(blank=True)
    is_overdue = models.BooleanField(default=False)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Grant(TimedAccess):
    """Committed before the access is given, so that no crash can leave it without a deadline."""

    step = models.OneToOneField(Step, models.PROTECT, related_name="grant")
    # When to compare it with the warehouse again, and why it was not in force last time.
    check_at = models.DateTimeField(default=timezone.now)
    interruption = models.TextField(blank=True)
    interrupted_at = models.DateTimeField(null=True)
    is_interruption_reported = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=Q(revoked_at=None), name="grant_due")]

    @property
    def tables(self) -> list[str]:
        return tables_of(self.step.content.work)

    @property
    def doubt(self) -> str:
        """Why it may not be in force. Empty if it is known to be."""
        if self.step.status == Step.Status.DONE:
            return self.interruption
        return self.step.progress or "The warehouse has not confirmed it."

    @property
    def sensitive(self) -> str:
        return self.step.preview.found.get("sensitive", "") if self.step.preview else ""


class OrphanGrant(TimedAccess):
    """A grant of this installation that only the warehouse knew of, as after a restore."""

    connection = models.ForeignKey(Connection, models.PROTECT, related_name="+")
    attempt = models.TextField()
    description = models.TextField()
    requested_by = ArrayField(models.TextField())  # Pseudonyms.

    class Meta:
        constraints = [
            models.UniqueConstraint("attempt", condition=Q(revoked_at=None), name="orphan_once")
        ]


class GrantScan(models.Model):
    """When a warehouse is next searched for orphan grants."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="grant_scan")
    due_at = models.DateTimeField()
