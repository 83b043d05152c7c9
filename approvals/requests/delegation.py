"""Moving a request without answering it: handing off, taking back, and asking again."""

from django.db import transaction
from django.db.models import Q

from accounts.actors import Actor
from accounts.models import Person
from approvals.models import ApprovalRequirement, Proposal, Request, Step
from approvals.proposals import reconciliation
from approvals.requests import eligibility, requirements
from approvals.requests.decisions import own_requests, why_closed
from approvals.selectors import open_requests
from core.errors import Conflict, Invalid
from core.text import clean_text
from receipts.proof import events


@transaction.atomic
def hand_off(
    actor: Actor, proposal: Proposal, ids: list[int], to: Person, note: str = ""
) -> list[Person]:
    """Return who is asked instead: `to`, or their delegate."""
    # Whoever may choose the decider has as good as decided.
    person = actor.require_decider("hand a request off")
    note = clean_text(note, "The note", required=False)
    proposal = reconciliation.lock_active_proposal(proposal)
    live = reconciliation.reconcile(proposal).requirements
    takers: list[Person] = []
    for request in own_requests(person, proposal, ids, live):
        requirement = request.requirement
        if request.status != Request.Status.PENDING:
            raise Conflict(why_closed(request))
        if problem := hand_off_problem(request, to):
            raise Invalid(problem)
        # One person can answer for several members of a team. All of that moves together.
        for principal in eligibility.principals_behind(requirement, person):
            requirement.hand_offs[str(principal.pk)] = to.pk
            requirement.hand_off_notes[str(principal.pk)] = note and f"{person} says: {note}"
        takers.append(eligibility.answering_for(requirement, request.principal))
        if takers[-1] == person:
            raise Invalid(f"{to} is away, and their requests come to you. Choose someone else.")
        requirement.expires_at = None
        requirement.save(update_fields=["hand_offs", "hand_off_notes", "expires_at"])
        requirements.end_request(request, Request.Status.WITHDRAWN, f"It was handed to {to}.")
        requirements.record(requirement, actor, events.HandedOff, to=to.identity(), note=note)
    reconciliation.reconcile(proposal)
    return list(dict.fromkeys(takers))


def hand_off_problem(request: Request, to: Person) -> str:
    step = request.requirement.step
    if not to.can_act:
        return f"{to} is an auditor or deactivated, and cannot approve."
    if not eligibility.may_decide(to, step):
        return f"{to} is an author of “{step.title}”, and nobody approves their own work."
    if to.pk in step.approver_ids:
        return f"{to} has already approved “{step.title}”, and one person gives one approval."
    # Each hand-off starts a new answer time, so passing it round would put off the chain for ever.
    is_asked = Q(requirement=request.requirement) | Q(
        requirement__step=step, status=Request.Status.PENDING
    )
    if Request.objects.filter(is_asked, approver=to).exists():
        return f"{to} has already been asked about “{step.title}”."
    return ""


def can_take_back(request: Request) -> bool:
    return (
        request.status == Request.Status.EXPIRED
        and request.requirement.status
        in (ApprovalRequirement.Status.OPEN, ApprovalRequirement.Status.STALLED)
        and request.requirement.escalation_level > request.escalation_level
        and eligibility.still_eligible(request)
        and request.approver_id not in request.requirement.step.approver_ids
    )


@transaction.atomic
def take_back(actor: Actor, proposal: Proposal, ids: list[int]) -> None:
    """Return expired requests to the person who missed them. It approves nothing."""
    person = actor.require_person("take a request back")
    proposal = reconciliation.lock_active_proposal(proposal)
    for request in own_requests(
        person, proposal, ids, reconciliation.reconcile(proposal).requirements
    ):
        requirement = request.requirement
        if any(each.approver == person for each in requirements.pending(requirement)):
            continue
        if not can_take_back(request):
            raise Conflict(f"It can no longer be taken back. {why_closed(request)}")
        requirements.record(requirement, actor, events.TakenBack)
        for other in requirements.pending(requirement):
            requirements.withdraw_request(other, f"{person} took it back.", actor)
        requirement.hand_offs[str(request.principal_id)] = person.pk
        requirement.hand_off_notes.pop(str(request.principal_id), None)
        if request.principal == person and not person.is_away:
            del requirement.hand_offs[
                str(person.pk)
            ]  # So that a delegate named later still gets it.
        requirement.status = ApprovalRequirement.Status.OPEN
        requirement.escalation_level = request.escalation_level
        requirement.expires_at = None
        requirement.save()
    reconciliation.reconcile(proposal)


@transaction.atomic
def ask_again(actor: Actor, proposal: Proposal) -> list[Request]:
    """Start each stalled request over, with today's owner and chain. Return the new requests."""
    actor.require_person("ask again")
    proposal = reconciliation.lock_active_proposal(proposal)
    stalled = ApprovalRequirement.objects.filter(
        step__proposal=proposal,
        step__status=Step.Status.WAITING,
        status=ApprovalRequirement.Status.STALLED,
    )
    already_open = list(open_requests(proposal))
    for requirement in stalled:
        eligibility.require_enough_approvers(requirement.step, [requirement])
        requirements.record(requirement, actor, events.AskedAgain)
        requirements.void(requirement, "It was asked again.", actor)
    reconciliation.reconcile(proposal)
    return [request for request in open_requests(proposal) if request not in already_open]
