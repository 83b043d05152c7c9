"""Finds the cases that can move, and moves each as far as it will go."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals.case_kind import CASE_KINDS
from approvals.cases.locks import lock_case
from approvals.cases.undos import ended_undos, note_undone
from approvals.execution import dispatch, restores, stop
from approvals.models import Case, Progress, Proposal, Step
from approvals.proposals import reconciliation
from approvals.verification import verification
from approvals.verification.edited_tests import follow_approved_edits
from core.sweeps import for_each

LOOK_OVER_EVERY, REVIEW_BATCH = timedelta(seconds=60), 200


def advance_cases() -> None:
    """Those with a step yet to start, and a new decision, result, ended step or deadline.

    Approved automatic steps are left to `step_runs`, which advances and starts each in one go.
    """
    restores.catch_up()
    due = Proposal.objects.due().filter(_has_step(status=Step.Status.WAITING))
    due = due.exclude(pk__in=Step.objects.approved_and_due().values("proposal"))
    for_each(due.values_list("case", flat=True), advance)


def conclude_cases() -> None:
    """Those that are past their last start. Apart, so that no approved step waits for them."""
    restores.catch_up()
    started = Proposal.objects.due().filter(~_has_step(status=Step.Status.WAITING))
    due = [
        *started.values_list("case", flat=True),
        *verification.due_ids(),
        *(pk for kind in CASE_KINDS.values() for pk in kind.due_ids()),
    ]
    for_each(dict.fromkeys(due), advance)
    for_each(ended_undos(), note_undone)


def look_over_proposals() -> None:
    """Catches new settings, the stop, and what no row announces, such as an absence's end.

    Steps that are held up are tried again here. If every commit did so, a few of them would keep
    newly approved steps waiting.
    """
    restores.catch_up()
    since, version = timezone.now() - LOOK_OVER_EVERY, stop.version_with_settings()
    # Lifting the stop changes the version.
    is_held_up = _has_step(~Q(held_up_by__in=["", dispatch.STOPPED]))
    is_stale = Q(looked_at__lte=since) | ~Q(settings_seen=version)
    wanted = Proposal.objects.filter(is_stale | is_held_up, is_active=True).order_by("looked_at")
    for_each(wanted.values_list("case", flat=True)[:REVIEW_BATCH], advance)


def _has_step(*conditions: Q, **fields: str) -> Exists:
    steps = Step.objects.filter(proposal=OuterRef("pk"), is_current=True)
    return Exists(steps.filter(*conditions, **fields))


@transaction.atomic
def advance(case_id: int) -> None:
    case = lock_case(case_id)
    if not case.is_open:
        return
    settings_log.lock_settings_shared()
    proposal = reconciliation.active_proposal(case)
    if proposal:
        advance_proposal(proposal)
    advance_case(case, proposal)


def advance_case(case: Case, proposal: Proposal | None) -> None:
    """What follows from `advance_proposal`, under the same locks."""
    if verification.is_being_undone(case):
        return
    if case.progress in (Progress.NEEDS_FIX, Progress.VERIFYING, Progress.VERIFICATION_FAILED):
        follow_approved_edits(case)
    case.behaviour.advance(case, proposal)
    if case.progress == Progress.VERIFICATION_FAILED and verification.has_come_back(case):
        verification.begin(WORKER, case, proposal)
    if case.progress == Progress.VERIFYING:
        verification.conclude(case, proposal)


def advance_proposal(proposal: Proposal, claiming: int | None = None) -> list[Step]:
    """Reconcile it and start what may start. Return its steps. The caller has locked it."""
    # Read first, or a stop lifted meanwhile would count as seen and leave its steps waiting.
    version = stop.version_with_settings()
    state = reconciliation.reconcile_as_worker(proposal)
    dispatch.start_ready_steps(proposal, state.steps, claiming)
    proposal.due_at = state.next_deadline()
    proposal.looked_at, proposal.settings_seen = timezone.now(), version
    proposal.save(update_fields=["due_at", "looked_at", "settings_seen"])
    return state.steps
