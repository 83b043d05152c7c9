"""Keeps a proposal true to the catalog and the clock.

Every action on a proposal, and every dispatch, runs `reconcile` under the incident's lock. So no
decision and no start ever rests on an old digest, an old owner or a passed deadline.
"""

from datetime import datetime

from django.db.models import Min
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals import autonomy, content, eligibility, seats, steps
from approvals.models import Proposal, Seat, Step
from approvals.revisions import current_draft, write_revision
from core.errors import Conflict, SpellbookError
from incidents.models import Incident, Phase
from incidents.selectors import lock_incident

Status = Proposal.Status
_PHASES = {
    Status.PENDING: Phase.AWAITING_APPROVAL,
    Status.RETURNED: Phase.RETURNED,
    Status.STALLED: Phase.STALLED,
    Status.RUNNING: Phase.FIXING,
    Status.FAILED: Phase.STEP_FAILED,
    Status.UNKNOWN: Phase.STEP_UNKNOWN,
    Status.VERIFYING: Phase.VERIFYING,
    Status.VERIFICATION_FAILED: Phase.VERIFICATION_FAILED,
    Status.WITHDRAWN: Phase.NEEDS_FIX,
}


def lock_proposal(proposal: Proposal) -> Proposal:
    """Lock its incident and the settings, and return the proposal as it now is."""
    incident = lock_incident(proposal.incident_id)
    settings_log.hold_still()
    return incident.proposals.get(pk=proposal.pk)


def lock_active_proposal(proposal: Proposal) -> Proposal:
    proposal = lock_proposal(proposal)
    if not proposal.is_active:
        raise Conflict(f"This proposal has ended: {proposal.get_status_display().lower()}.")
    return proposal


def active_proposal(incident: Incident) -> Proposal | None:
    return incident.proposals.filter(is_active=True).first()


def set_status(proposal: Proposal, status: Status) -> None:
    proposal.status, proposal.due_at = status, timezone.now()
    proposal.is_active = status not in (
        Status.WITHDRAWN,
        Status.VERIFIED,
        Status.CLOSED,
        Status.DONE,
    )
    proposal.save()
    if status in _PHASES:
        proposal.incident.phase = _PHASES[status]
        proposal.incident.save(update_fields=["phase"])


def reconcile(proposal: Proposal) -> None:
    current = proposal.current_steps()
    if not proposal.is_with_its_author and not all(map(content.is_up_to_date, _waiting(current))):
        _follow_the_catalog(proposal)
        current = proposal.current_steps()
    needed: list[Seat] = []
    for step in _waiting(current):
        if step.is_unasked and not autonomy.grounds(step):
            step.is_unasked = False
            step.save(update_fields=["is_unasked"])
        if step.is_unasked:
            continue
        # Nobody is asked about a plan that is about to change. A hold protects regardless.
        needed += _reconcile_seats(step, asking=step.is_hold or not proposal.is_with_its_author)
    set_status(proposal, _status(proposal, current, needed))


def _follow_the_catalog(proposal: Proposal) -> None:
    """The same words now mean another table, job or connection, so they must be approved anew."""
    for step in _waiting(proposal.current_steps()):
        try:
            step.draft.plan(step.rehearsal)
        except SpellbookError as error:
            steps.cancel(WORKER, step, f"It no longer fits the settings. {error}")
            set_status(proposal, Status.FAILED)
    if not proposal.is_with_its_author:
        rehearsals = {step.key: step.rehearsal for step in proposal.current_steps()}
        write_revision(WORKER, proposal, current_draft(proposal), rehearsals)


def reconcile_as_worker(proposal: Proposal) -> None:
    """Messages go out only once a worker is running. Nobody was silent if nobody was told."""
    unannounced = Seat.objects.filter(step__proposal=proposal, is_announced=False)
    for seat in unannounced.filter(status=Seat.Status.OPEN, expires_at__lte=timezone.now()):
        seats.void(seat, "Spellbook was down, so it is asked again.")
    reconcile(proposal)
    unannounced.update(is_announced=True)


def _waiting(current: list[Step]) -> list[Step]:
    return [step for step in current if step.status == Step.Status.WAITING]


def _reconcile_seats(step: Step, *, asking: bool) -> list[Seat]:
    """Return the step's live seats, as they are afterwards."""
    required, live = eligibility.needs(step), step.live_seats()
    for seat in live:
        if seat.status == Seat.Status.DENIED:
            continue
        if eligibility.who_fills(seat) not in required:
            seats.void(seat, f"The owner or the approvers of {seat.asset} changed.")
        elif seat.status == Seat.Status.APPROVED:
            _recheck_approval(seat)
        elif not asking:
            seats.void(seat, "The proposal went back to its author.")
    live = [seat for seat in live if seat.status != Seat.Status.VOID]
    if not asking:
        return live
    for filler, need in required.items():
        if filler not in map(eligibility.who_fills, live):
            live.append(seats.new_seat(step, need))
            live[-1].save()
    for seat in live:
        if seat.status == Seat.Status.OPEN:
            seats.keep_asking(seat)
    return live


def _recheck_approval(seat: Seat) -> None:
    approval = seats.approval(seat)
    if seat.valid_until is None or seat.valid_until <= timezone.now():
        seats.void(seat, "The approval lapsed before the step could start.", lapsed=True)
    elif not eligibility.still_eligible(approval):
        seats.void(seat, f"{approval.approver_name} can no longer approve this.")


def _status(proposal: Proposal, current: list[Step], needed: list[Seat]) -> Status:
    if proposal.is_with_its_author:
        return Status(proposal.status)
    if any(step.status == Step.Status.UNKNOWN for step in current):
        return Status.UNKNOWN
    if any(seat.status == Seat.Status.STALLED for seat in needed):
        return Status.STALLED
    if any(seat.status != Seat.Status.APPROVED for seat in needed):
        return Status.PENDING
    if proposal.status in (Status.VERIFYING, Status.VERIFICATION_FAILED):
        return Status(proposal.status)
    return Status.RUNNING


def deadlines(proposal: Proposal) -> list[datetime]:
    """The next reminder, expiry and lapse, where there is one."""
    live = Seat.objects.filter(step__proposal=proposal, step__status=Step.Status.WAITING)
    found = live.filter(status=Seat.Status.OPEN).aggregate(Min("remind_at"), Min("expires_at"))
    found |= live.filter(status=Seat.Status.APPROVED).aggregate(Min("valid_until"))
    return [moment for moment in found.values() if moment]
