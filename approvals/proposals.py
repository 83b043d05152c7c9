"""Proposing, revising and withdrawing."""

from django.db import transaction

from accounts import settings_log
from accounts.actors import Actor
from accounts.models import Scope
from approvals import eligibility, seats, steps, upkeep
from approvals.drafts import ProposalDraft
from approvals.models import Proposal, Step
from approvals.revisions import reopen_refusals, write_revision
from core.errors import Conflict, Forbidden
from core.text import clean_text
from incidents.checks.queue import request_runs
from incidents.models import CheckRun, Incident
from incidents.selectors import lock_open_incident
from receipts import log
from receipts.proof import events


@transaction.atomic
def propose(actor: Actor, incident: Incident, draft: ProposalDraft) -> Proposal:
    actor.require_contributor("propose", Scope.PROPOSE)
    incident = lock_open_incident(incident.pk)
    settings_log.hold_still()
    if active := upkeep.active_proposal(incident):
        raise Conflict(f"{incident} already has proposal {active.pk}. Revise or withdraw that one.")
    return _submit(actor, incident.proposals.create(), draft)


@transaction.atomic
def revise(actor: Actor, proposal: Proposal, draft: ProposalDraft) -> Proposal:
    actor.require_contributor("revise proposals", Scope.PROPOSE)
    proposal = upkeep.lock_active_proposal(proposal)
    latest = proposal.latest_revision()
    is_repeat = draft.model_dump(mode="json", exclude={"revises"}) == latest.draft
    needs_new_start = proposal.is_with_its_author or proposal.status == Proposal.Status.STALLED
    # Only a person asks again with the same words. From an agent they are a retried call.
    if is_repeat and not (needs_new_start and actor.person):
        return proposal
    if draft.revises not in (None, latest.number):
        raise Conflict(
            f"{latest.author['name']} made revision {latest.number} while you were editing "
            f"revision {draft.revises}. Read theirs first."
        )
    reopen_refusals(actor, proposal)
    return _submit(actor, proposal, draft)


def _submit(actor: Actor, proposal: Proposal, draft: ProposalDraft) -> Proposal:
    write_revision(actor, proposal, draft)
    current = proposal.current_steps()
    for step in current:
        if step.status == Step.Status.WAITING:
            _require_approvers(step)
    upkeep.set_status(proposal, Proposal.Status.PENDING)
    upkeep.reconcile(proposal)
    proof = [check.definition for check in proposal.incident.proof.all()]
    request_runs(proof, CheckRun.Purpose.BASELINE, proposal.incident)
    return proposal


def _require_approvers(step: Step) -> None:
    seated = [seat.party for seat in step.live_seats()]
    for party, reason in eligibility.required_parties(step).items():
        if party not in seated:
            eligibility.require_someone_can_approve(seats.new_seat(step, party, reason))


def may_withdraw(actor: Actor, proposal: Proposal) -> bool:
    """Its authors may, and so may an admin and the owner of the incident's asset."""
    if actor.person and proposal.status == Proposal.Status.STALLED:
        return True  # Nobody is being asked any more, so any person may clear it away (rule 5).
    if actor.who().among(proposal.writers()):
        return True
    owners = proposal.incident.asset.owners()
    return actor.person is not None and (actor.person.is_admin or actor.person in owners)


@transaction.atomic
def withdraw(actor: Actor, proposal: Proposal, reason: str = "") -> Proposal:
    actor.require_contributor("withdraw proposals", Scope.PROPOSE)
    reason = clean_text(reason, "The reason", required=False)
    proposal = upkeep.lock_proposal(proposal)
    if not may_withdraw(actor, proposal):
        raise Forbidden("Only its authors, the asset's owner or an admin can withdraw a proposal.")
    if proposal.status == Proposal.Status.WITHDRAWN:
        return proposal
    proposal = upkeep.lock_active_proposal(proposal)
    cancel_unfinished(actor, proposal, "The proposal was withdrawn.")
    event = events.Withdrawn(proposal=proposal.pk, reason=reason)
    log.append(proposal.incident.log_subject, actor.frozen(), event)
    proposal.incident.proof.filter(is_binding=False).delete()
    upkeep.set_status(proposal, Proposal.Status.WITHDRAWN)
    return proposal


def cancel_unfinished(actor: Actor, proposal: Proposal, reason: str) -> None:
    for step in proposal.current_steps():
        if step.is_unfinished:
            steps.cancel(actor, step, reason)
