"""Finds the cases that can move, and moves each as far as it will go."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals.case_kind import CASE_KINDS
from approvals.cases.locks import lock_case
from approvals.cases.undos import ended_undos, note_undone
from approvals.execution import dispatch, restores, stop
from approvals.models import Progress, Proposal
from approvals.proposals import reconciliation
from approvals.verification import verification
from approvals.verification.edited_tests import follow_approved_edits
from core.sweeps import for_each

LOOK_OVER_EVERY, REVIEW_BATCH = timedelta(seconds=60), 200


def advance_cases() -> None:
    """Those whose proposal has a new decision, an ended step or a deadline."""
    restores.catch_up()
    for_each(Proposal.objects.due().values_list("case", flat=True), advance)


def conclude_cases() -> None:
    """Those that new results may end. They are apart, so that no approved step waits for them."""
    restores.catch_up()
    due = [*verification.due_ids(), *(pk for kind in CASE_KINDS.values() for pk in kind.due_ids())]
    for_each(dict.fromkeys(due), advance)
    for_each(ended_undos(), note_undone)


def look_over_proposals() -> None:
    """Catches new settings, the stop, and what no row announces, such as an absence's end."""
    restores.catch_up()
    since, version = timezone.now() - LOOK_OVER_EVERY, stop.version_with_settings()
    stale = Proposal.objects.not_reviewed(since, version)
    for_each(stale.values_list("case", flat=True)[:REVIEW_BATCH], advance)


@transaction.atomic
def advance(case_id: int) -> None:
    case = lock_case(case_id)
    if not case.is_open:
        return
    settings_log.lock_settings_shared()
    proposal = reconciliation.active_proposal(case)
    if proposal:
        _advance_proposal(proposal)
    if verification.is_being_undone(case):
        return
    if case.progress in (Progress.NEEDS_FIX, Progress.VERIFYING, Progress.VERIFICATION_FAILED):
        follow_approved_edits(case)
    case.behaviour.advance(case, proposal)
    if case.progress == Progress.VERIFICATION_FAILED and verification.has_come_back(case):
        verification.begin(WORKER, case, proposal)
    if case.progress == Progress.VERIFYING:
        verification.conclude(case, proposal)


def _advance_proposal(proposal: Proposal) -> None:
    # Read first, or a stop lifted meanwhile would count as seen and leave its steps waiting.
    version = stop.version_with_settings()
    state = reconciliation.reconcile_as_worker(proposal)
    held_up = dispatch.start_ready_steps(proposal, state.steps)
    now = timezone.now()
    proposal.due_at = now if held_up else state.next_deadline()
    proposal.looked_at, proposal.settings_seen = now, version
    proposal.save(update_fields=["due_at", "looked_at", "settings_seen"])
