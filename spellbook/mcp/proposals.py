"""Tools that propose, and follow what people decide. None of them decides."""

from typing import Self

from pydantic import BaseModel, Field

from accounts.actors import Actor
from accounts.models import Scope
from approvals.cases import planned_changes, undos
from approvals.execution import stop
from approvals.models import Proposal, Request
from approvals.proposals import submission
from approvals.proposals.drafts import Draft, ProposalDraft
from approvals.proposals.reconciliation import active_proposal
from approvals.proposals.submission import StepPreview
from approvals.selectors import case_by_id, proof_states, proposal_by_id
from core.errors import Conflict
from integrations.verification_status import proof_advice
from receipts import log
from spellbook.api.checks import CheckOut
from spellbook.api.proposals import ProposalOut, Withdrawal, present
from spellbook.mcp.conventions import IncidentId, Page, Paging, WaitInput, paged

Status = Proposal.Status
_FIRST_PAGE = Paging()
_NEXT = {
    Status.PENDING: "People must decide. Give each their url, then follow it with get_proposal.",
    Status.RETURNED: "A step was denied. Read the reason, and send remediate a revision.",
    Status.STALLED: "Nobody answered in time. A person can ask again on its page.",
    Status.RUNNING: "The approved steps are being carried out.",
    Status.FAILED: "A step failed. Read its note, and send remediate a revision.",
    Status.UNKNOWN: "A step's outcome could not be learned. A person must settle it on its page.",
    Status.DONE: "It was carried out. get_receipt has the receipt.",
    Status.VERIFICATION_FAILED: "Verification failed. Revise it, or call verify_incident.",
    Status.VERIFIED: "The fix is proven. get_receipt has the receipt.",
}


def _next(proposal: Proposal) -> str:
    advice = proof_advice(proposal.case) if proposal.is_active else ""
    return f"{_NEXT.get(Status(proposal.status), '')} {advice}".strip() or "It has ended."


class Denial(BaseModel):
    step: str
    by: str
    reason: str


class Progress(BaseModel):
    proposal: ProposalOut = Field(description="Its cause and evidence are its authors' claims.")
    next_offset: int | None = Field(description="Give it to get_proposal for the further steps.")
    must_approve: list[str] = Field(description="Who is being asked now.")
    denials: list[Denial]
    measured: Page[CheckOut] = Field(description="The checks that must pass, failing ones first.")
    stop_reason: str | None = Field(
        description="Why the stop is on. Until it is lifted, no step starts."
    )
    next: str

    @classmethod
    def of(cls, viewer: Actor, proposal: Proposal, paging: Paging = _FIRST_PAGE) -> Self:
        proposal = proposal_by_id(proposal.pk)
        whole = present(viewer, proposal)
        steps = paged(whole.steps, paging, lambda step: step)
        asked = [(step.key, each) for step in whole.steps for each in step.requests]
        states = sorted(proof_states(proposal.case), key=lambda state: state.passed)
        return cls(
            proposal=whole.model_copy(update={"steps": steps.items}),
            next_offset=steps.next_offset,
            must_approve=sorted(
                {r.approver for _, r in asked if r.status == Request.Status.PENDING}
            ),
            denials=[
                Denial(step=key, by=each.approver, reason=each.reason)
                for key, each in asked
                if each.status == Request.Status.DENIED
            ],
            measured=paged(states, _FIRST_PAGE, CheckOut.of),
            stop_reason="\n".join(each.reason for each in stop.reasons()) or None,
            next=_next(proposal),
        )


class RemediationInput(ProposalDraft):
    incident: IncidentId
    revises: int | None = Field(
        None, description="To change the incident's proposal: the revision that you last read."
    )
    dry_run: bool = Field(False, description="Check it, but change and send nothing.")


class Remediation(BaseModel):
    must_approve: list[str]
    dry_run: list[StepPreview] | None = Field(description="No statement is run, so no row counted.")
    submitted: Progress | None


def remediate(actor: Actor, given: RemediationInput) -> Remediation:
    """Propose a fix for an incident, or revise its proposal. Returns who must approve.

    Send every step each time: unchanged ones keep their approvals. You cannot approve. A step
    waits for its owners, unless people have opened its class for auto-approval, which a dry run
    shows. Only a check that fails now can prove the fix: name one, or write one in own_checks.
    """
    actor.require_contributor("propose", Scope.PROPOSE)
    incident, draft = case_by_id(given.incident), _content(given)
    active = active_proposal(incident)
    if active and given.revises is None and incident.behaviour.gives_way(active):
        active = None  # Spellbook's own draft, which can appear while the agent investigates.
    # An agent must not replace a proposal unawares, nor revive one that a person has withdrawn.
    if active and given.revises is None and not _is_retry(active, draft):
        raise Conflict(
            f"{incident} already has proposal {active.pk}. Read it with get_proposal. To change "
            f"it, send all its steps with revises: {active.latest_revision().number}."
        )
    if not active and given.revises is not None:
        raise Conflict(f"{incident} has no proposal to revise. For a new one, leave revises out.")
    if given.dry_run:
        previews = submission.dry_run(actor, incident, draft, active)
        asked = sorted({email for step in previews for email in step.approvers})
        return Remediation(must_approve=asked, dry_run=previews, submitted=None)
    progress = Progress.of(
        actor,
        submission.revise(actor, active, draft)
        if active
        else submission.propose(actor, incident, draft),
    )
    return Remediation(must_approve=progress.must_approve, dry_run=None, submitted=progress)


def _content(given: Draft) -> Draft:
    return Draft(**{name: getattr(given, name) for name in Draft.model_fields})


def _is_retry(proposal: Proposal, draft: Draft) -> bool:
    return bool(
        draft.model_dump(mode="json", exclude={"revises"}) == proposal.latest_revision().draft
    )


def propose_change(actor: Actor, given: planned_changes.ChangeDraft) -> Progress:
    """Propose work that is no incident, such as a backfill or access for a time (a grant step).

    It pages nobody. To revise it, give remediate its proposal's incident.
    """
    actor.require_contributor("propose", Scope.PROPOSE)
    # A tool call has no Idempotency-Key, and a retry must not ask the owners twice.
    alike = Proposal.objects.filter(is_active=True, case__kind="change", case__title=given.title)
    for earlier in alike:
        if actor.identity().among(earlier.writers()) and _is_retry(earlier, _content(given)):
            return Progress.of(actor, earlier)
    return Progress.of(actor, planned_changes.propose_change(actor, given))


class UndoInput(undos.UndoDraft):
    proposal: int


def propose_undo(actor: Actor, given: UndoInput) -> Progress:
    """Propose taking back a proposal's done steps, in reverse order. Its owners approve that too.

    Grants are revoked at once, since that needs no approval.
    """
    return Progress.of(actor, undos.propose_undo(actor, proposal_by_id(given.proposal), given))


class ProposalQuery(WaitInput, Paging):
    proposal: int
    wait_seconds: float = Field(0, ge=0, le=25, description="Wait this long for it to move on.")


def get_proposal(actor: Actor, given: ProposalQuery) -> Progress:
    """Follow a proposal: each step's state, who is awaited, and the reason for any denial."""
    proposal = proposal_by_id(given.proposal)
    subject = proposal.case.log_subject
    seen = log.length(subject)
    given.wait_until(lambda: not proposal.is_active or log.length(subject) != seen)
    return Progress.of(actor, proposal, given)


class WithdrawalInput(Withdrawal):
    proposal: int


def withdraw_proposal(actor: Actor, given: WithdrawalInput) -> Progress:
    """Withdraw a proposal that you wrote. Its unfinished steps are cancelled."""
    return Progress.of(
        actor, submission.withdraw(actor, proposal_by_id(given.proposal), given.reason)
    )
