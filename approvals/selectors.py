"""Reading proposals, their requests and their steps."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import QuerySet

from approvals.models import Proposal, Request, Step
from core.errors import NotFound
from core.prepared import OneOfFew, first, prepared
from core.text import listing
from incidents.models import Incident
from receipts.models import Receipt


def proposal_by_id(pk: int) -> Proposal:
    if proposal := first(_proposal(pk)) if pk < 2**63 else None:
        return proposal
    raise NotFound(f"There is no proposal {pk}.")


@prepared
def _proposal(pk: int) -> QuerySet[Proposal]:
    about = Proposal.objects.select_related("incident__asset__domain", "incident__asset__owner")
    return about.filter(pk=pk)


def undos_of(incident: Incident) -> QuerySet[Proposal]:
    return Proposal.objects.filter(undoes__incident=incident).select_related("incident")


def latest_receipt(incident: Incident) -> Receipt | None:
    """Its own, or that of an undo of it if that is later."""
    undos = [undo.incident for undo in undos_of(incident)]
    subjects = [each.log_subject for each in (incident, *undos)]
    return Receipt.objects.filter(subject__in=subjects).defer("file").order_by("-pk").first()


def requests() -> QuerySet[Request]:
    return Request.objects.select_related(
        "approver", "seat__party", "seat__step__asset", "seat__step__proposal__incident"
    )


@prepared
def requests_about(step_ids: list[int]) -> QuerySet[Request]:
    return requests().filter(OneOfFew("seat__step", step_ids))


def open_requests(proposal: Proposal) -> QuerySet[Request]:
    return requests().filter(seat__step__proposal=proposal, status=Request.Status.PENDING)


def awaited(asked: Iterable[Request]) -> list[str]:
    """One phrase for each seat. Any one of those asked for it can fill it."""
    names: dict[int, list[str]] = defaultdict(list)
    for request in asked:
        names[request.seat_id].append(request.approver_name)
    phrases = {listing(sorted(each), "or"): len(each) for each in names.values()}
    return [f"either {p}" if count > 1 and len(phrases) > 1 else p for p, count in phrases.items()]


def steps_under_way() -> QuerySet[Step]:
    under_way = Step.objects.filter(status__in=[Step.Status.RUNNING, Step.Status.UNKNOWN])
    return under_way.select_related("proposal__incident", "asset").order_by("pk")
