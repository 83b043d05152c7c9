"""Keeps a proposal true to the catalog and the clock.

Every action on a proposal, and every dispatch, runs `reconcile` under the case's lock. So no
decision and no start ever rests on an old digest, an old owner or a passed deadline.
"""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals.cases.locks import lock_case
from approvals.execution import auto_approval, step_log
from approvals.models import ApprovalRequirement, Case, Progress, Proposal, Step
from approvals.proposals import content
from approvals.proposals.requesters import why_abandoned
from approvals.proposals.revisions import current_draft, write_revision
from approvals.proposals.settled_steps import settled_steps
from approvals.requests import eligibility, quorum, requirements, signed_decisions
from core.errors import Conflict, SpellbookError
from receipts.proof import events

Status = Proposal.Status
_ENDED = (Status.WITHDRAWN, Status.VERIFIED, Status.CLOSED, Status.DONE)
_PROGRESS = {
    Status.PENDING: Progress.AWAITING_APPROVAL,
    Status.RETURNED: Progress.RETURNED,
    Status.STALLED: Progress.STALLED,
    Status.RUNNING: Progress.FIXING,
    Status.FAILED: Progress.STEP_FAILED,
    Status.UNKNOWN: Progress.STEP_UNKNOWN,
    Status.VERIFYING: Progress.VERIFYING,
    Status.VERIFICATION_FAILED: Progress.VERIFICATION_FAILED,
    Status.WITHDRAWN: Progress.NEEDS_FIX,
}


def lock_proposal(proposal: Proposal) -> Proposal:
    """Lock its incident and the settings, and return the proposal as it now is."""
    case = lock_case(proposal.case_id)
    settings_log.lock_settings_shared()
    [proposal] = Proposal.objects.filter(pk=proposal.pk)
    proposal.case = case
    return proposal


def lock_active_proposal(proposal: Proposal) -> Proposal:
    proposal = lock_proposal(proposal)
    if not proposal.is_active:
        raise Conflict(f"This proposal has ended: {proposal.get_status_display().lower()}.")
    return proposal


def lock_step(step: Step) -> Step:
    """Lock its proposal, and return the step as it now is."""
    proposal = lock_proposal(step.proposal)
    [step] = Step.objects.filter(pk=step.pk).with_asset()
    step.proposal = proposal
    return step


def active_proposal(case: Case) -> Proposal | None:
    if proposal := Proposal.objects.filter(case=case.pk, is_active=True).first():
        proposal.case = case
    return proposal


def new_proposal(case: Case, undoes: Proposal | None = None) -> Proposal:
    return Proposal.objects.create(case=case, undoes=undoes, is_undoing=undoes is not None)


def set_status(proposal: Proposal, status: Status) -> None:
    """Also makes the proposal due, so that the next sweep takes it further."""
    now, case = timezone.now(), proposal.case
    if proposal.status != status or proposal.due_at is None or proposal.due_at > now:
        proposal.status, proposal.is_active, proposal.due_at = status, status not in _ENDED, now
        proposal.save(update_fields=["status", "is_active", "due_at"])
    if status in _PROGRESS:
        case.move_to(_PROGRESS[status])


class ProposalState(NamedTuple):
    """A proposal's current steps, and the live requirements of those that wait for people."""

    steps: list[Step]
    requirements: list[ApprovalRequirement]

    def next_deadline(self) -> datetime | None:
        """The next reminder, expiry or lapse."""
        found: list[datetime | None] = []
        for each in self.requirements:
            if each.status == ApprovalRequirement.Status.OPEN:
                found += [each.remind_at, each.expires_at]
            elif each.is_approved and each.step.status == Step.Status.WAITING:
                found.append(each.valid_until)
        return min(filter(None, found), default=None)


def reconcile(proposal: Proposal) -> ProposalState:
    current = proposal.current_steps()
    settled = settled_steps(proposal, current)
    unsettled = [step for step in current if step not in settled]
    for step in _waiting(unsettled):
        if reason := why_abandoned(step):
            step_log.record(WORKER, step, events.RequesterDeactivated, reason)
            step_log.cancel(WORKER, step, reason)
            set_status(proposal, Status.FAILED)
    if not proposal.is_with_its_author and not _are_up_to_date(_waiting(unsettled)):
        _revise_outdated(proposal)
        current, settled = proposal.current_steps(), set()
    needed: list[ApprovalRequirement] = []
    # One reading of the clock, so that steps asked together also escalate and lapse together.
    now = timezone.now()
    for step in _waiting(current):
        if step.is_unasked and not auto_approval.grounds(step):
            step.is_unasked = False
            step.save(update_fields=["is_unasked"])
        if step.is_unasked:
            continue
        # Nobody is asked about a plan that is about to change. A hold protects regardless.
        asking = step.is_hold or not proposal.is_with_its_author
        if step not in settled:
            _reconcile_requirements(step, now, asking=asking)
        needed += step.live_requirements()
    state = ProposalState(current, needed)
    derive_status(proposal, state)
    return state


def derive_status(proposal: Proposal, state: ProposalState) -> None:
    set_status(proposal, _status(proposal, *state))


def _are_up_to_date(steps: list[Step]) -> bool:
    for step in steps:
        step.is_found_up_to_date = content.is_up_to_date(step)
    return all(step.is_found_up_to_date for step in steps)


def _revise_outdated(proposal: Proposal) -> None:
    """The same words now mean another table, job or connection, so they must be approved anew."""
    for step in _waiting(proposal.current_steps()):
        try:
            step.draft.plan(step.preview)
        except SpellbookError as error:
            step_log.cancel(WORKER, step, f"It no longer fits the settings. {error}")
            set_status(proposal, Status.FAILED)
    if not proposal.is_with_its_author:
        previews = {step.key: step.preview for step in proposal.current_steps()}
        write_revision(WORKER, proposal, current_draft(proposal), previews)


def reconcile_as_worker(proposal: Proposal) -> ProposalState:
    """A request that expired before any worker could deliver it is asked afresh."""
    undelivered = ApprovalRequirement.objects.filter(
        step__proposal=proposal, is_announced=False, status=ApprovalRequirement.Status.OPEN
    )
    for requirement in undelivered.filter(expires_at__lte=timezone.now()):
        requirements.void(requirement, "Spellbook was down, so it is asked again.")
    state = reconcile(proposal)
    for requirement in state.requirements:
        if not requirement.is_announced:
            requirement.is_announced = True
            requirement.save(update_fields=["is_announced"])
    return state


def _waiting(current: list[Step]) -> list[Step]:
    return [step for step in current if step.status == Step.Status.WAITING]


def _reconcile_requirements(step: Step, now: datetime, *, asking: bool) -> None:
    required, live = eligibility.needs(step), step.live_requirements()
    step.reconciled = live
    step.approver_ids = set()  # Each approval that still stands adds its own.
    places = Counter({filler: need.places for filler, need in required.items()})
    needed = places.total()
    # Approved ones first, so that a lowered quorum closes the places that are still open.
    for requirement in sorted(live, key=lambda each: not each.is_approved):
        if requirement.status == ApprovalRequirement.Status.DENIED:
            continue
        places[filler := eligibility.who_fills(requirement)] -= 1
        if places[filler] < 0:
            requirements.void(
                requirement, f"The owner or the approvers of {requirement.target_name} changed."
            )
        elif requirement.status == ApprovalRequirement.Status.APPROVED:
            _recheck_approval(requirement, needed, now)
        elif not asking:
            requirements.void(requirement, "The proposal went back to its author.")
    if not asking:
        return
    step.reconciled = live = step.live_requirements()
    present = Counter(map(eligibility.who_fills, live))
    for filler, need in required.items():
        live += [need.new_requirement(step) for _ in range(need.places - present[filler])]
    for requirement in live:
        if requirement.status == ApprovalRequirement.Status.OPEN:
            requirements.keep_asking(requirement, now)


def _recheck_approval(requirement: ApprovalRequirement, needed: int, now: datetime) -> None:
    approval = requirements.approval(requirement)
    if requirement.valid_until is None or requirement.valid_until <= now:
        requirements.void(
            requirement, "The approval lapsed before the step could start.", lapsed=True
        )
    elif not eligibility.still_eligible(approval):
        requirements.void(requirement, f"{approval.approver_name} can no longer approve this.")
    elif reason := signed_decisions.why_void(approval, needed):
        requirements.void(requirement, reason)
    elif (used := quorum.people_used_by(approval)) & requirement.step.approver_ids:
        requirements.void(
            requirement, f"{approval.approver_name} also gave another of this step's approvals."
        )
    else:
        requirement.step.approver_ids |= used


def _status(proposal: Proposal, current: list[Step], needed: list[ApprovalRequirement]) -> Status:
    if proposal.is_with_its_author:
        return Status(proposal.status)
    if any(step.status == Step.Status.UNKNOWN for step in current):
        return Status.UNKNOWN
    if any(requirement.status == ApprovalRequirement.Status.STALLED for requirement in needed):
        return Status.STALLED
    if any(requirement.status != ApprovalRequirement.Status.APPROVED for requirement in needed):
        return Status.PENDING
    if proposal.status in (Status.VERIFYING, Status.VERIFICATION_FAILED):
        return Status(proposal.status)
    return Status.RUNNING
