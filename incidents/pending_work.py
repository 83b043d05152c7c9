"""The work that waits for a person."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from accounts.models import Person
from approvals.models import Case, Progress, Proposal, Request, Step
from approvals.requests import eligibility
from checks.models import Check
from checks.selectors import broken_checks
from core.sql import any_of
from incidents.task_queries import task_ids
from steps.hold import holds
from steps.hold.models import Hold

MAX_PER_KIND, MAX_EXPIRED = 100, 20
EXPIRED_SHOWN_FOR = timedelta(days=7)


def listed_requests(person: Person) -> QuerySet[Request]:
    """Theirs, with only what the inbox shows of their steps and cases."""
    step, case = "requirement__step", "requirement__step__proposal__case"
    return (
        Request.objects.filter(approver=person)
        .select_related(case)
        .only(
            *("status", "reason", "expires_at", "ended_at", "approved_at"),
            *(f"{step}__title", f"{case}__kind", f"{case}__title"),
        )
    )


def pending_requests(person: Person) -> QuerySet[Request]:
    """Nearest deadline first."""
    asked = listed_requests(person).filter(status=Request.Status.PENDING)
    return asked.order_by("expires_at", "pk")


def recently_expired(person: Person) -> list[Request]:
    """Requests that expired recently, or whose proposal is still active."""
    expired = listed_requests(person).filter(status=Request.Status.EXPIRED).order_by("-ended_at")
    since = timezone.now() - EXPIRED_SHOWN_FOR
    found = list(expired.filter(ended_at__gte=since)[:MAX_EXPIRED])
    if room := MAX_EXPIRED - len(found):
        older = expired.filter(ended_at__lt=since, requirement__step__proposal__is_active=True)
        found += older[:room]
    return found


class Tasks:
    """What waits for one person. Most kinds have nothing, and then cost no query."""

    def __init__(self, person: Person) -> None:
        found = task_ids(person)
        self._person, self._ids = person, found.by_kind
        if found.is_a_delegate:
            for absent in Person.objects.filter(away_until__gt=timezone.now()):
                if absent.present_delegate == person:
                    self._stand_in_for(absent)

    def _stand_in_for(self, absent: Person) -> None:
        theirs = task_ids(absent).by_kind
        for kind in ("step", "hold"):
            self._ids[kind] = dict.fromkeys(theirs[kind], False) | self._ids[kind]

    def _is_certain(self, kind: str, pk: int) -> bool:
        return self._ids[kind][pk] and self._person.can_act

    def count_proposals_to_decide(self) -> int:
        return len(self._ids["approval"])

    def steps_to_do(self) -> list[Step]:
        """The steps that they must carry out, or whose unknown outcome they must settle."""
        if not (ids := self._ids["step"]):
            return []
        steps = Step.objects.filter(pk__in=ids).select_related("proposal__case").order_by("pk")
        return [
            step
            for step in steps
            if self._is_certain("step", step.pk) or self._person in eligibility.doers(step)
        ]

    def holds_to_release(self) -> list[Hold]:
        if not (ids := self._ids["hold"]):
            return []
        return [
            hold
            for hold in Hold.objects.filter(pk__in=ids).select_related("case", "asset")
            if self._is_certain("hold", hold.pk) or self._person in holds.keepers(hold)
        ]

    def stuck_proposals(self) -> list[Proposal]:
        """Proposals that went back to people: to their authors, and to the owner of the asset."""
        ids = sorted(self._ids["proposal"])[:MAX_PER_KIND]
        return list(Proposal.objects.filter(pk__in=ids).select_related("case")) if ids else []

    def incidents_in(self, progress: Progress) -> list[Case]:
        """Those that need a fix, or are being verified. The newest first."""
        ids = sorted(self._ids[progress])[-MAX_PER_KIND:]
        return list(Case.objects.filter(pk__in=ids).order_by("-pk")) if ids else []

    def blind_checks(self) -> list[Check]:
        if not (ids := list(self._ids["check"])):
            return []
        found = broken_checks().select_related(None).select_related("asset")
        return list(found.filter(pk__in=any_of(ids))[:MAX_PER_KIND])
