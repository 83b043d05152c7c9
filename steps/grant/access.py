"""Ending a grant early. That needs no approval, and goes on under the stop."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER, Actor
from accounts.models import Person, Scope
from approvals.cases.locks import lock_case
from approvals.execution import step_log
from approvals.models import Step
from approvals.proposals.requesters import why_abandoned
from core.errors import Conflict
from core.sweeps import for_each
from core.text import clean_text
from receipts.proof import events
from steps.grant.models import Grant


def live_grants() -> QuerySet[Grant]:
    live = Grant.objects.filter(revoked_at=None).select_related("step__proposal__case")
    return live.order_by("expires_at")


@transaction.atomic
def revoke_early(actor: Actor, step: Step, reason: str = "") -> None:
    actor.require_contributor("revoke access", Scope.PROPOSE)
    reason = clean_text(reason, "The reason", required=False)
    lock_case(step.proposal.case_id)
    if not Grant.objects.filter(step=step).exists():
        raise Conflict(f"“{step.title}” has granted nothing.")
    end_early(actor, step, reason)


def end_early(
    actor: Actor, step: Step, reason: str, event: type[events.StepEvent] = events.RevocationAsked
) -> None:
    """The caller holds the case's lock."""
    now = timezone.now()
    if live_grants().filter(step=step, expires_at__gt=now).update(expires_at=now, due_at=now):
        step_log.record(actor, step, event, reason)


def end_access_of_deactivated() -> None:
    if not (unexpired := list(live_grants().filter(expires_at__gt=timezone.now()))):
        return
    inactive = [person.identity() for person in Person.objects.filter(is_active=False)]
    written = [grant.step for grant in unexpired]
    for_each(
        [step for step in written if any(who.among(inactive) for who in step.authors)],
        _end_if_abandoned,
    )


@transaction.atomic
def _end_if_abandoned(step: Step) -> None:
    if reason := why_abandoned(step):
        lock_case(step.proposal.case_id)
        end_early(WORKER, step, reason, events.RequesterDeactivated)
