"""What can happen to one seat: asking, reminding, expiring, stalling and voiding.

The caller holds the incident's lock.
"""

from datetime import datetime
from itertools import groupby

from django.utils import timezone

from accounts.actors import WORKER, Actor
from approvals import eligibility
from approvals.deadlines import answer_time
from approvals.eligibility import Candidate
from approvals.models import Request, Seat, Step
from receipts import log
from receipts.proof import events


def record(seat: Seat, actor: Actor, event: type[events.SeatEvent], **data: object) -> None:
    fields = {"step": seat.step.facts(), "seat": seat.frozen(), **data}
    subject = seat.step.proposal.incident.log_subject
    log.append(subject, actor.frozen(), event.model_validate(fields))


def new_seat(step: Step, need: eligibility.Need | Seat) -> Seat:
    domain = need.asset.governing_domain
    return Seat(
        step=step,
        asset=need.asset,
        party=need.party,
        reason=need.reason,
        chain=domain.chain,
        answer_within=domain.answer_within,
    )


def pending(seat: Seat) -> list[Request]:
    return list(seat.requests.filter(status=Request.Status.PENDING).select_related("approver"))


def end_request(request: Request, status: Request.Status, reason: str = "") -> None:
    request.status, request.reason, request.ended_at = status, reason, timezone.now()
    request.save(update_fields=["status", "reason", "ended_at"])


def withdraw_request(request: Request, reason: str, actor: Actor = WORKER) -> None:
    end_request(request, Request.Status.WITHDRAWN, reason)
    who = request.approver.who()
    record(request.seat, actor, events.RequestWithdrawn, person=who, reason=reason)


def keep_asking(seat: Seat) -> None:
    """Bring an open seat's requests into line with the clock and with who is eligible now."""
    now = timezone.now()
    if seat.expires_at and seat.expires_at <= now and (silent := pending(seat)):
        for request in silent:
            end_request(request, Request.Status.EXPIRED, "It was not answered in time.")
        record(seat, WORKER, events.Expired, people=[each.approver.who() for each in silent])
        seat.rung += 1
    wanted: list[Candidate] = []
    while seat.rung < len(seat.ladder) and not (wanted := eligibility.candidates(seat, seat.rung)):
        seat.rung += 1
    kept = []
    for request in pending(seat):
        if request.rung == seat.rung and (request.approver, request.principal) in wanted:
            kept.append(request.approver)
        else:
            withdraw_request(request, _why_moved(request))
    if not wanted:
        _stall(seat)
        return
    # Only someone new gets a new answer time, or going away and back would hold up the chain.
    is_new = (
        not kept and not seat.requests.filter(approver__in=[c.approver for c in wanted]).exists()
    )
    if is_new or seat.expires_at is None or seat.expires_at <= now:
        allowed = answer_time(seat, now)
        seat.expires_at, seat.remind_at = now + allowed, now + allowed / 2
        seat.requests.filter(status=Request.Status.PENDING).update(expires_at=seat.expires_at)
    elif kept and seat.remind_at and seat.remind_at <= now:
        seat.remind_at = None
        people = [person.who() for person in kept]
        record(seat, WORKER, events.Reminded, people=people, expires_at=seat.expires_at)
    seat.save()
    _ask(seat, [each for each in wanted if each.approver not in kept], wanted, seat.expires_at)


def _why_moved(request: Request) -> str:
    if not eligibility.still_eligible(request):
        return f"{request.approver} can no longer approve this."
    if request.approver != request.principal:
        return f"{request.approver} no longer answers for {request.principal}."
    if request.approver.is_away:
        return f"{request.approver} is away."
    return "It has moved to someone else."


def _ask(seat: Seat, new: list[Candidate], eligible: list[Candidate], expires_at: datetime) -> None:
    requests = [
        seat.requests.create(
            approver=candidate.approver,
            approver_name=candidate.approver.name,
            principal=candidate.principal,
            rung=seat.rung,
            why=eligibility.why_asked(seat, candidate),
            expires_at=expires_at,
        )
        for candidate in new
    ]
    for why, alike in groupby(requests, key=lambda request: request.why):
        record(
            seat,
            WORKER,
            events.Asked,
            eligible=[each.approver.who() for each in eligible],
            asked=[request.approver.who() for request in alike],
            why=why,
            expires_at=expires_at,
        )


def _stall(seat: Seat) -> None:
    seat.status, seat.expires_at, seat.remind_at = Seat.Status.STALLED, None, None
    seat.save()
    timed_out = seat.requests.filter(status=Request.Status.EXPIRED).exists()
    reason = "Nobody in the chain answered." if timed_out else "Nobody eligible is left to ask."
    record(seat, WORKER, events.Stalled, reason=reason)


def void(seat: Seat, reason: str, actor: Actor = WORKER, *, lapsed: bool = False) -> None:
    """End the seat. Any approval in it no longer counts."""
    for request in pending(seat):
        end_request(request, Request.Status.WITHDRAWN, reason)
    if seat.status == Seat.Status.APPROVED:
        status = Request.Status.EXPIRED if lapsed else Request.Status.WITHDRAWN
        end_request(approval(seat), status, reason)
        record(seat, actor, events.ApprovalVoided, reason=reason)
    else:
        record(seat, actor, events.SeatClosed, reason=reason)
    seat.status = Seat.Status.VOID
    seat.save(update_fields=["status"])


def approval(seat: Seat) -> Request:
    return seat.requests.select_related("approver", "principal").get(status=Request.Status.APPROVED)
