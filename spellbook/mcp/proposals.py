"""Tools that propose, and follow what people decide. None of them decides."""

from typing import Self

from pydantic import BaseModel, Field

from accounts.actors import Actor
from approvals import proposals
from approvals.drafts import ProposalDraft
from approvals.models import Proposal, Request
from approvals.selectors import open_requests, proposal_by_id, requests
from approvals.upkeep import active_proposal
from core.errors import Conflict
from core.schemas import Input
from core.text import OptionalText
from incidents.checks.selectors import proof_states
from incidents.selectors import incident_by_id
from receipts import log
from spellbook.api.checks import CheckOut
from spellbook.api.proposals import ProposalOut
from spellbook.api.proposals import _present as present
from spellbook.mcp.conventions import IncidentId, Page, Paging, Waiting, paged

Status = Proposal.Status
_FIRST_PAGE = Paging()
_NEXT = {
    Status.PENDING: "People must decide. Give each their url, then follow it with get_proposal.",
    Status.RETURNED: "A step was denied. Read the reason, and send remediate a revision.",
    Status.STALLED: "Nobody answered in time. A person can ask again on its page.",
    Status.RUNNING: "The approved steps are being carried out.",
    Status.FAILED: "A step failed. Read its note, and send remediate a revision.",
    Status.VERIFYING: "The checks are running.",
    Status.VERIFICATION_FAILED: "The checks do not all pass. Revise it, or call verify_incident.",
    Status.VERIFIED: "The fix is proven. get_receipt has the receipt.",
}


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
    next: str

    @classmethod
    def of(cls, proposal: Proposal, paging: Paging = _FIRST_PAGE) -> Self:
        proposal = proposal_by_id(proposal.pk)
        whole = present(proposal)
        steps = paged(whole.steps, paging, lambda step: step)
        current = requests().filter(seat__step__proposal=proposal, seat__step__is_current=True)
        states = sorted(proof_states(proposal.incident), key=lambda state: state.passed)
        return cls(
            proposal=whole.model_copy(update={"steps": steps.items}),
            next_offset=steps.next_offset,
            must_approve=sorted({each.approver.email for each in open_requests(proposal)}),
            denials=[
                Denial(step=each.seat.step.key, by=each.approver.email, reason=each.reason)
                for each in current.filter(status=Request.Status.DENIED)
            ],
            measured=paged(states, _FIRST_PAGE, CheckOut.of),
            next=_NEXT.get(Status(proposal.status), "It has ended."),
        )


class Remedy(ProposalDraft):
    incident: IncidentId
    revises: int | None = Field(
        None, description="To change the incident's proposal: the revision that you last read."
    )


def remediate(actor: Actor, given: Remedy) -> Progress:
    """Propose a fix for an incident, or revise its proposal. Returns who must approve.

    Send every step each time: unchanged ones keep their approvals. Nothing starts until the owners
    approve, and you cannot approve. Name checks that fail now and will pass once it is fixed.
    """
    incident = incident_by_id(given.incident)
    draft = ProposalDraft.model_construct(
        **{f: getattr(given, f) for f in ProposalDraft.model_fields}
    )
    active = active_proposal(incident)
    if active is None:
        return Progress.of(proposals.propose(actor, incident, draft))
    latest = active.latest_revision()
    is_retry = draft.model_dump(mode="json", exclude={"revises"}) == latest.draft
    # An agent that has not read the proposal must not replace it unawares.
    if given.revises is None and not is_retry:
        raise Conflict(
            f"{incident} already has proposal {active.pk}, by {latest.author['name']}. Read it "
            f"with get_proposal. To change it, send all its steps with revises: {latest.number}."
        )
    return Progress.of(proposals.revise(actor, active, draft))


class Following(Waiting, Paging):
    proposal: int
    wait_seconds: float = Field(0, ge=0, le=25, description="Wait this long for it to move on.")


def get_proposal(actor: Actor, given: Following) -> Progress:
    """Follow a proposal: each step's state, who is awaited, and the reason for any denial."""
    proposal = proposal_by_id(given.proposal)
    subject = proposal.incident.log_subject
    seen = log.length(subject)
    given.wait_until(lambda: not proposal.is_active or log.length(subject) != seen)
    return Progress.of(proposal, given)


class Withdrawal(Input):
    proposal: int
    reason: OptionalText = ""


def withdraw_proposal(actor: Actor, given: Withdrawal) -> Progress:
    """Withdraw a proposal that you wrote. Its unfinished steps are cancelled."""
    return Progress.of(proposals.withdraw(actor, proposal_by_id(given.proposal), given.reason))
