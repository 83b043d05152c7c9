from django.db import models
from django.db.models import Q

from approvals.models import Step


class Execution(models.Model):
    """A worker's hold on a step that Spellbook has started."""

    step = models.OneToOneField(Step, models.PROTECT, related_name="execution")
    machine = models.TextField()
    run_id = models.TextField(blank=True)  # The other system's.
    # Until then it is a worker's, or not due. Null once there is nothing more to learn.
    lease_until = models.DateTimeField(null=True)
    silent_since = models.DateTimeField(null=True)
    cancel_asked_by = models.TextField(blank=True)
    is_cancel_sent = models.BooleanField(default=False)
    has_images = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(
                fields=["lease_until"], condition=~Q(lease_until=None), name="execution_due"
            )
        ]


class Playbook(models.Model):
    name = models.TextField(unique=True)
    spec = models.JSONField()
