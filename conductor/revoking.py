"""Revoking grants on time. It is tried until it is confirmed, and the stop does not hold it up."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER
from approvals import steps
from approvals.access import live_grants
from approvals.models import Grant, Proposal
from conductor.runners.base import approved_connection
from connectors import grants
from connectors.postgres import PostgresConnection
from core import secrets
from core.errors import SpellbookError
from incidents.selectors import lock_incident
from receipts.proof import events

TRY_EVERY = timedelta(seconds=30)
OVERDUE_AFTER = timedelta(minutes=2)
_PUT_IT_BACK = "Only the connection as it was approved can revoke it, so put that secret back."


def due_grants() -> QuerySet[Grant]:
    return live_grants().filter(due_at__lte=timezone.now())


def revoke_one() -> None:
    with transaction.atomic():
        grant = due_grants().select_for_update(skip_locked=True, of=["self"]).first()
        if grant is None:
            return
        grant.due_at = timezone.now() + TRY_EVERY
        grant.save(update_fields=["due_at"])
    # Not today's connection. That could be another database, where finding nothing proves nothing.
    warehouse = approved_connection(grant.step, PostgresConnection)
    try:
        grants.revoke(warehouse, grant.step.attempt)
    except SpellbookError as error:
        remedy = _PUT_IT_BACK if secrets.unreadable(warehouse.write_url) else ""
        _note_failure(grant, f"{error} {remedy}".strip())
    else:
        _note_revoked(grant)


@transaction.atomic
def _note_revoked(grant: Grant) -> None:
    step = grant.step
    lock_incident(step.proposal.incident_id)
    if live_grants().filter(pk=grant.pk).update(revoked_at=timezone.now(), error=""):
        steps.record(WORKER, step, events.Revoked, "The warehouse confirms that it is gone.")
        Proposal.objects.filter(pk=step.proposal_id).update(due_at=timezone.now())


@transaction.atomic
def _note_failure(grant: Grant, error: str) -> None:
    lock_incident(grant.step.proposal.incident_id)
    live = live_grants().filter(pk=grant.pk)
    live.update(error=error)
    late = live.filter(is_overdue=False, expires_at__lte=timezone.now() - OVERDUE_AFTER)
    if late.update(is_overdue=True):
        steps.record(WORKER, grant.step, events.RevocationOverdue, error)
