"""Reading proposals, and what is waiting for a person."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.models import Person
from approvals import eligibility, holds
from approvals.models import Hold, Proposal, Request, Step
from catalog.selectors import is_theirs
from core.errors import NotFound
from incidents.models import Incident
from receipts.models import Receipt


def proposal_by_id(pk: int) -> Proposal:
    if proposal := Proposal.objects.select_related("incident__asset").filter(pk=pk).first():
        return proposal
    raise NotFound(f"There is no proposal {pk}.")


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


def open_requests(proposal: Proposal) -> QuerySet[Request]:
    return requests().filter(seat__step__proposal=proposal, status=Request.Status.PENDING)


def pending_requests(person: Person) -> QuerySet[Request]:
    """Nearest deadline first."""
    pending = requests().filter(approver=person, status=Request.Status.PENDING)
    return pending.order_by("expires_at", "pk")


def recently_expired(person: Person) -> QuerySet[Request]:
    expired = requests().filter(approver=person, status=Request.Status.EXPIRED)
    recent = Q(ended_at__gte=timezone.now() - timedelta(days=7))
    return expired.filter(recent | Q(seat__step__proposal__is_active=True)).order_by("-ended_at")


def steps_under_way() -> QuerySet[Step]:
    under_way = Step.objects.filter(status__in=[Step.Status.RUNNING, Step.Status.UNKNOWN])
    return under_way.select_related("proposal__incident", "asset").order_by("pk")


def steps_with_people() -> QuerySet[Step]:
    """Those that a person has to carry out, or to settle."""
    return steps_under_way().filter(Q(attempt="") | Q(status=Step.Status.UNKNOWN))


def steps_to_do(person: Person) -> list[Step]:
    in_a_chain = Q(seats__chain__overlap=person.parties.values("pk"))
    mine = (
        Q(assignee__members=person)
        | is_theirs(person, "assets")
        | Q(seats__requests__approver=person)
        | in_a_chain
    )
    running = _among(steps_with_people(), mine)
    related = running.select_related("proposal__incident", "asset__owner", "assignee")
    return [step for step in related if person in eligibility.doers(step)]


def holds_to_release(person: Person) -> list[Hold]:
    due = Hold.objects.filter(status=Hold.Status.RELEASE_DUE)
    related = due.select_related("incident", "asset__owner", "placed_by")
    return [hold for hold in related if person in holds.keepers(hold)]


def proposals_needing(person: Person) -> QuerySet[Proposal]:
    """Proposals that went back to people: to their authors, and to the owner of the asset."""
    stuck = [
        Proposal.Status.RETURNED,
        Proposal.Status.STALLED,
        Proposal.Status.FAILED,
        Proposal.Status.VERIFICATION_FAILED,
    ]
    mine = (
        is_theirs(person, "incident__asset")
        | Q(revisions__author__kind="person", revisions__author__id=person.pk)
        | Q(revisions__author__acts_for__id=person.pk)
        | Q(status__in=stuck[2:], steps__assets__owner__members=person)
    )
    found = _among(Proposal.objects.filter(is_active=True, status__in=stuck), mine)
    return found.select_related("incident")


def _among(few: QuerySet, mine: Q) -> QuerySet:
    """Every page counts the inbox. `few` is mostly empty, and then `mine` is never planned."""
    if not few.exists():
        return few.none()
    return few.filter(pk__in=list(few.filter(mine).values_list("pk", flat=True)))
