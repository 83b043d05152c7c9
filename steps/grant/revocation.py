"""Revoking grants on time. It is tried until it is confirmed, and the stop does not hold it up."""

from datetime import timedelta
from typing import TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER, Actor
from approvals.cases.locks import lock_case
from approvals.execution import step_log
from approvals.models import Proposal, Step
from connectors.grants.clients import grant_client
from connectors.warehouses.base import Warehouse
from core.errors import Conflict, SpellbookError
from core.text import clean_text
from receipts.proof import events
from steps.grant.access import live_grants
from steps.grant.models import Grant, TimedAccess
from steps.grant.runner import access_of, try_connections

Row = TypeVar("Row", bound=TimedAccess)
TRY_EVERY = timedelta(seconds=30)
OVERDUE_AFTER = timedelta(minutes=2)
CONFIRMED = "The warehouse confirms that it is gone."
BY_HAND = "It was removed by hand, and the warehouse has not confirmed that."


def due_grants() -> QuerySet[Grant]:
    return live_grants().filter(due_at__lte=timezone.now())


@transaction.atomic
def take_first(due: QuerySet[Row]) -> Row | None:
    """Book its next try, so that no other worker makes this one."""
    if row := due.select_for_update(skip_locked=True, of=["self"]).first():
        row.due_at = timezone.now() + TRY_EVERY
        row.save(update_fields=["due_at"])
    return row


def note_error(live: QuerySet[Row], error: str) -> bool:
    """Return whether this failed try makes it overdue."""
    live.update(error=error)
    late = live.filter(is_overdue=False, expires_at__lte=timezone.now() - OVERDUE_AFTER)
    return bool(late.update(is_overdue=True))


def revoke_one() -> None:
    if (grant := take_first(due_grants())) is None:
        return
    step = grant.step
    was_granted = step.status == Step.Status.DONE and step.ended_by == WORKER.identity().name

    def revoke(warehouse: Warehouse, is_replacement: bool) -> None:
        with grant_client(warehouse) as client:
            client.revoke(
                access_of(step), step.attempt, must_be_known=was_granted or is_replacement
            )

    try:
        try_connections(step, revoke)
    except SpellbookError as error:
        _note_failure(grant, str(error))
    else:
        _note_revoked(WORKER, grant, CONFIRMED)


def confirm_revoked(actor: Actor, grant: Grant, note: str) -> None:
    """Take an admin's word for it, where no connection can confirm it any more."""
    require_overdue(actor, grant)
    _note_revoked(actor, grant, f"{BY_HAND} {clean_text(note, 'The note')}")


def require_overdue(actor: Actor, grant: TimedAccess) -> None:
    actor.require_person("record a revocation by hand")
    actor.require_admin("record a revocation by hand")
    if not grant.is_overdue:
        raise Conflict("Only access that is overdue can be recorded as removed by hand.")


@transaction.atomic
def _note_revoked(actor: Actor, grant: Grant, note: str) -> None:
    step = grant.step
    lock_case(step.proposal.case_id)
    if live_grants().filter(pk=grant.pk).update(revoked_at=timezone.now(), error=""):
        step_log.record(actor, step, events.Revoked, note)
        Proposal.objects.filter(pk=step.proposal_id).update(due_at=timezone.now())


@transaction.atomic
def _note_failure(grant: Grant, error: str) -> None:
    lock_case(grant.step.proposal.case_id)
    if note_error(live_grants().filter(pk=grant.pk), error):
        step_log.record(WORKER, grant.step, events.RevocationOverdue, error)
