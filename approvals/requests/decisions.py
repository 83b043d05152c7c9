"""Approving and denying. Every entrance comes through `decide`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from django.db import transaction
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Person
from accounts.passkeys.challenges import Answer
from approvals.models import ApprovalRequirement, Proposal, Request, Step
from approvals.proposals import reconciliation
from approvals.requests import direct_changes, eligibility, quorum, requirements, signed_decisions
from core.errors import Conflict, Forbidden, Invalid
from core.text import clean_text
from receipts.proof import events

Decision = Literal["approved", "denied"]
_DECIDED = [Request.Status.APPROVED, Request.Status.DENIED]


class Stale(Conflict):
    """The step is no longer the one that was shown."""


@transaction.atomic
def decide(
    actor: Actor,
    proposal: Proposal,
    shown: Mapping[int, str],
    decision: Decision,
    reason: str = "",
    answer: Answer | None = None,
) -> list[Request]:
    """Decide a person's requests in one go, and return those that this call decided.

    `shown` maps each request's id to the digest that the person was looking at. Repeating a
    decision changes nothing and is no error. `answer` is that of the person's passkey.
    """
    person = actor.require_decider("approve or deny")
    proposal = reconciliation.lock_proposal(proposal)
    standing = (
        reconciliation.reconcile(proposal)
        if proposal.is_active
        else reconciliation.ProposalState([], [])
    )
    requests = own_requests(person, proposal, list(shown), standing.requirements)
    reason = clean_text(reason, "The reason for denying", required=decision == "denied")
    for request in requests:
        step = request.requirement.step
        if not step.is_current or shown[request.pk] != step.digest:
            raise Stale(f"“{step.title}” has changed since you read it. Nothing was decided.")
        if decision == "approved" and step.is_irreversible and actor.via != "browser":
            raise Forbidden(f"“{step.title}” cannot be undone, so approve it in the browser.")
    undecided = [request for request in requests if request.status == Request.Status.PENDING]
    already_decided = {each.requirement.step_id for each in requests if each.status == decision}
    for request in requests:
        # A teammate may have approved one of several steps meanwhile. The rest still go through.
        settled = request.requirement.status == ApprovalRequirement.Status.APPROVED and bool(
            undecided
        )
        is_repeat = request.requirement.step_id in already_decided
        if request.status != Request.Status.PENDING and not is_repeat and not settled:
            raise Conflict(why_closed(request))
    if decision == "approved":
        undecided = _one_for_each_step(undecided, standing.requirements)
    elif not any(each.requirement.step.is_hold for each in undecided):
        undecided = quorum.without_twins(undecided)  # Returning it closes the other places.
    if undecided:
        signed = signed_decisions.check(requests, shown, decision, answer)
        now = timezone.now()  # Approvals that are given together lapse together.
        for request in undecided:
            _record(actor, request, decision, reason, signed, now)
    if undecided and decision == "denied":
        reconciliation.set_status(proposal, Proposal.Status.RETURNED)
        reconciliation.reconcile(proposal)
    elif any(
        _open_requirements(each.requirement.step, standing.requirements) for each in undecided
    ):
        reconciliation.reconcile(
            proposal
        )  # The step's other approvals can no longer ask this person.
    elif undecided:
        reconciliation.derive_status(proposal, standing)
    return undecided


def _open_requirements(
    step: Step, live: Sequence[ApprovalRequirement]
) -> list[ApprovalRequirement]:
    return [
        requirement
        for requirement in live
        if requirement.step == step and requirement.status == ApprovalRequirement.Status.OPEN
    ]


def _one_for_each_step(
    requests: list[Request], live: Sequence[ApprovalRequirement]
) -> list[Request]:
    """One person gives one of a step's approvals, however many they were asked for (rule 2)."""
    by_step: dict[Step, list[Request]] = defaultdict(list)
    for request in requests:
        by_step[request.requirement.step].append(request)
    return [
        eligibility.best_request(asked, _open_requirements(step, live))
        if len(asked) > 1
        else asked[0]
        for step, asked in by_step.items()
    ]


def own_requests(
    person: Person, proposal: Proposal, ids: list[int], live: Sequence[ApprovalRequirement] = ()
) -> list[Request]:
    """A request of one of the `live` requirements is that very object, so both see a change."""
    known = {each.pk: each for requirement in live for each in requirement.all_requests}
    if missing := [pk for pk in ids if pk not in known]:
        others = Request.objects.filter(pk__in=missing, requirement__step__proposal=proposal)
        known |= {each.pk: each for each in others}
    requests = [known[pk] for pk in sorted(set(ids)) if pk in known]
    if not requests or len(requests) != len(ids):
        raise Invalid("That names no request of this proposal. Reload the page and try again.")
    for request in requests:
        request.requirement.step.proposal = proposal
        if request.approver != person:
            raise Forbidden(
                f"This request is for {request.approver_name}. Only they can answer it."
            )
    return requests


def why_closed(request: Request) -> str:
    """Why a request takes no answer any more, for the person whom it asked."""
    title = request.requirement.step.title
    if decided := request.requirement.requests.filter(status__in=_DECIDED).first():
        name = "You" if decided.approver_id == request.approver_id else decided.approver_name
        return f"{name} already {decided.status} “{title}”."
    if request.is_voided_approval:
        return f"You approved “{title}”, but that no longer counts. {request.reason}"
    if request.status == Request.Status.EXPIRED:
        return f"Your request for “{title}” expired. {request.reason}"
    return f"Your request for “{title}” was withdrawn. {request.reason}"


def _record(
    actor: Actor,
    request: Request,
    decision: Decision,
    reason: str,
    signed: signed_decisions.Signed,
    now: datetime,
) -> None:
    requirement, step = request.requirement, request.requirement.step
    asked = requirements.pending(requirement)
    requirement.status = decision
    requirement.valid_until = now + min(domain.approval_lasts for domain in step.domains)
    requirement.save(update_fields=["status", "valid_until"])
    requirements.end_request(request, Request.Status(decision), reason)
    if signed.signature:
        counts = {each.seat: each.approvals for each in signed.signature.statement.steps}
        request.signed_as_one_of = counts[requirement.pk]
        request.save(update_fields=["signed_as_one_of"])
    requirements.record(
        requirement,
        actor,
        events.Decided,
        decision=decision,
        eligible=[each.approver.identity() for each in asked],
        why=request.why,
        on_behalf_of=None
        if request.principal == request.approver
        else request.principal.identity(),
        reason=reason,
        valid_until=requirement.valid_until,
        direct_changes=direct_changes.remarks(actor, request),
        **signed._asdict(),
    )
    for other in asked:
        if other != request:
            requirements.end_request(
                other, Request.Status.WITHDRAWN, f"{request.approver} {decision} it."
            )
