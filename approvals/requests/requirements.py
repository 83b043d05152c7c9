"""What can happen to one required approval: asking, reminding, expiring, stalling and voiding.

The caller holds the case's lock.
"""

from datetime import datetime
from itertools import groupby

from django.utils import timezone

from accounts.actors import WORKER, Actor
from approvals.models import ApprovalRequirement, Request
from approvals.requests import eligibility
from approvals.requests.deadlines import answer_time
from approvals.requests.eligibility import Candidate
from receipts import log
from receipts.proof import events


def record(
    requirement: ApprovalRequirement,
    actor: Actor,
    event: type[events.RequirementEvent],
    **data: object,
) -> None:
    fields = {"step": requirement.step.facts(), "seat": requirement.frozen(), **data}
    subject = requirement.step.proposal.case.log_subject
    log.append(subject, actor.frozen(), event.model_validate(fields))


def pending(requirement: ApprovalRequirement) -> list[Request]:
    return [each for each in requirement.all_requests if each.status == Request.Status.PENDING]


def end_request(request: Request, status: Request.Status, reason: str = "") -> None:
    request.status, request.reason, request.ended_at = status, reason, timezone.now()
    if status == Request.Status.APPROVED:
        request.approved_at = request.ended_at
    request.save(update_fields=["status", "reason", "ended_at", "approved_at"])


def withdraw_request(request: Request, reason: str, actor: Actor = WORKER) -> None:
    end_request(request, Request.Status.WITHDRAWN, reason)
    who = request.approver.identity()
    record(request.requirement, actor, events.RequestWithdrawn, person=who, reason=reason)


def keep_asking(requirement: ApprovalRequirement, now: datetime) -> None:
    """Store an open requirement, with requests that fit the clock and who is eligible now."""
    before = _deadlines(requirement)
    requests = requirement.all_requests
    if (
        requirement.expires_at
        and requirement.expires_at <= now
        and (silent := pending(requirement))
    ):
        for request in silent:
            end_request(request, Request.Status.EXPIRED, "It was not answered in time.")
        record(
            requirement,
            WORKER,
            events.Expired,
            people=[each.approver.identity() for each in silent],
        )
        requirement.escalation_level += 1
    wanted: list[Candidate] = []
    while requirement.escalation_level < len(requirement.escalation_path) and not (
        wanted := eligibility.candidates(requirement, requirement.escalation_level)
    ):
        requirement.escalation_level += 1
    kept = []
    for request in pending(requirement):
        if (
            request.escalation_level == requirement.escalation_level
            and (request.approver, request.principal) in wanted
        ):
            kept.append(request.approver)
        else:
            withdraw_request(request, _why_moved(request))
    if not wanted:
        _stall(requirement)
        return
    # Only someone new gets a new answer time, or going away and back would hold up the chain.
    is_new = {each.approver for each in requests}.isdisjoint(each.approver for each in wanted)
    if is_new or requirement.expires_at is None or requirement.expires_at <= now:
        allowed = answer_time(requirement, now)
        requirement.expires_at, requirement.remind_at = now + allowed, now + allowed / 2
        for request in pending(requirement):
            request.expires_at = requirement.expires_at
            request.save(update_fields=["expires_at"])
    elif kept and requirement.remind_at and requirement.remind_at <= now:
        requirement.remind_at = None
        people = [person.identity() for person in kept]
        record(
            requirement, WORKER, events.Reminded, people=people, expires_at=requirement.expires_at
        )
    if requirement.pk is None:
        requirement.save()
    elif _deadlines(requirement) != before:
        requirement.save(update_fields=["escalation_level", "remind_at", "expires_at"])
    _ask(
        requirement,
        [each for each in wanted if each.approver not in kept],
        wanted,
        requirement.expires_at,
    )


def _deadlines(requirement: ApprovalRequirement) -> tuple[int, datetime | None, datetime | None]:
    return requirement.escalation_level, requirement.remind_at, requirement.expires_at


def _why_moved(request: Request) -> str:
    if not eligibility.still_eligible(request):
        return f"{request.approver} can no longer approve this."
    if request.approver_id in request.requirement.step.approver_ids:
        return "One person cannot give two of a step's approvals, so someone else is asked."
    if request.approver != request.principal:
        return f"{request.approver} no longer answers for {request.principal}."
    if request.approver.is_away:
        return f"{request.approver} is away."
    return "It has moved to someone else."


def _ask(
    requirement: ApprovalRequirement,
    new: list[Candidate],
    eligible: list[Candidate],
    expires_at: datetime,
) -> None:
    requests = [
        Request(
            requirement=requirement,
            approver=candidate.approver,
            approver_name=candidate.approver.name,
            principal=candidate.principal,
            escalation_level=requirement.escalation_level,
            why=eligibility.why_asked(requirement, candidate),
            expires_at=expires_at,
        )
        for candidate in new
    ]
    for request in requests:
        request.save()
    requirement.all_requests.extend(requests)
    for why, alike in groupby(requests, key=lambda request: request.why):
        record(
            requirement,
            WORKER,
            events.Asked,
            eligible=[each.approver.identity() for each in eligible],
            asked=[request.approver.identity() for request in alike],
            why=why,
            expires_at=expires_at,
        )


def _stall(requirement: ApprovalRequirement) -> None:
    requirement.status = ApprovalRequirement.Status.STALLED
    requirement.expires_at = None
    requirement.remind_at = None
    requirement.save()
    timed_out = requirement.requests.filter(status=Request.Status.EXPIRED).exists()
    reason = "Nobody in the chain answered." if timed_out else "Nobody eligible is left to ask."
    if (needed := requirement.step.approvals_needed) > 1:
        reason += f" It needs {needed} different people."
    record(requirement, WORKER, events.Stalled, reason=reason)


def void(
    requirement: ApprovalRequirement, reason: str, actor: Actor = WORKER, *, lapsed: bool = False
) -> None:
    """End the requirement. Any approval in it no longer counts."""
    for request in pending(requirement):
        end_request(request, Request.Status.WITHDRAWN, reason)
    if requirement.status == ApprovalRequirement.Status.APPROVED:
        status = Request.Status.EXPIRED if lapsed else Request.Status.WITHDRAWN
        end_request(approval(requirement), status, reason)
        record(requirement, actor, events.ApprovalVoided, reason=reason)
    else:
        record(requirement, actor, events.RequirementClosed, reason=reason)
    requirement.status = ApprovalRequirement.Status.VOID
    requirement.save(update_fields=["status"])


def approval(requirement: ApprovalRequirement) -> Request:
    [approved] = [
        each for each in requirement.all_requests if each.status == Request.Status.APPROVED
    ]
    return approved
