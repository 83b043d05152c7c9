from datetime import timedelta

from django.db import models
from django.utils import timezone

from accounts.models import Agent


class Heartbeat(models.Model):
    STALLED_AFTER = timedelta(seconds=30)

    name = models.TextField(primary_key=True)
    at = models.DateTimeField()

    @classmethod
    def beat(cls, name: str) -> None:
        beat = Heartbeat(name=name, at=timezone.now())
        Heartbeat.objects.bulk_create(
            [beat], update_conflicts=True, unique_fields=["name"], update_fields=["at"]
        )

    @classmethod
    def is_beating(cls, *names: str) -> bool:
        """Whether all of them are."""
        recent = cls.objects.filter(name__in=names, at__gt=timezone.now() - cls.STALLED_AFTER)
        return recent.count() == len(names)


class Allowance(models.Model):
    """How much of its rate limit a token has used. `spellbook.web.bearer` writes it."""

    holder = models.TextField(primary_key=True)
    full_at = models.DateTimeField()


class TraceCursor(models.Model):
    """How many of the log's entries have been exported as spans. There is at most one row."""

    position = models.BigIntegerField(default=0)
    lease_until = models.DateTimeField()


class IdempotentReply(models.Model):
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    key = models.TextField()
    request_digest = models.TextField()
    reply = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint("agent", "key", name="idempotency_key_used_once")]


class FormSubmission(models.Model):
    """A form that was posted, so that a repeat of it is recognised."""

    key = models.TextField(primary_key=True)
    redirect_to = models.TextField(blank=True)  # Empty until its view has answered.
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
