from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from accounts.models import Person
from approvals.models import Case, Progress, Request
from catalog.models import Asset
from checks.models import ProofCheck
from core.text import counted
from incidents import pending_work
from incidents.selectors import open_incidents
from integrations.alerts.selectors import recovered_too_early, unplaced
from integrations.models import Delivery
from integrations.verification_status import verification_waits
from spellbook.onboarding.remaining import remaining
from spellbook.pages.common import Paged, PageRequest
from spellbook.pages.polling import is_unchanged, nothing_new, version_of


@dataclass(frozen=True)
class Item:
    verb: str
    status: str
    title: str
    url: str
    case: Case | None = None
    deadline: datetime | None = None


def needs(person: Person) -> list[Item]:
    """What waits for this person: decisions first, by nearest deadline."""
    if not person.can_act:
        return []
    tasks, asks = pending_work.Tasks(person), dict[int, list[Request]]()
    for request in pending_work.pending_requests(person):
        asks.setdefault(request.requirement.step.proposal_id, []).append(request)
    return [*map(_ask, asks.values()), *_tasks(person, tasks)]


def count_needs(person: Person) -> int:
    if not person.can_act:
        return 0
    tasks = pending_work.Tasks(person)
    return tasks.count_proposals_to_decide() + len(_tasks(person, tasks))


def _tasks(person: Person, tasks: pending_work.Tasks) -> list[Item]:
    items = []
    for step in tasks.steps_to_do():
        url, case = step.proposal.get_absolute_url(), step.proposal.case
        verb = "Settle" if step.is_automatic else "Carry out"
        items.append(Item(verb, step.status, step.title, url, case))
    for hold in tasks.holds_to_release():
        title, url = f"Release the hold on {hold.asset}", hold.case.get_absolute_url()
        items.append(Item("Release", "release_due", title, url, hold.case))
    for proposal in tasks.stuck_proposals():
        verb, case = proposal.get_status_display(), proposal.case
        items.append(Item(verb, proposal.status, case.title, proposal.get_absolute_url(), case))
    for case in tasks.incidents_in(Progress.NEEDS_FIX):
        url = case.get_absolute_url()
        items.append(Item("Needs a fix", case.phase, case.title, url, case))
    for check in tasks.blind_checks():
        title = f"{check.name} is not measuring {check.asset}"
        items.append(Item("Cannot run", "error", title, check.asset.get_absolute_url()))
    for case in _proven_from_outside(tasks.incidents_in(Progress.VERIFYING)):
        if any(wait.needs_a_person for wait in verification_waits(case)):
            verb = "Proof came early" if recovered_too_early(case) else "Awaits a report"
            url = case.get_absolute_url()
            items.append(Item(verb, "no_data", case.title, url, case))
    if person.is_admin and (lost := unplaced().count()):
        title = f"{counted(lost, 'alert')} from other tools matched no asset"
        items.append(Item("Unassigned", "failed", title, reverse("alerts")))
    if person.is_admin and (failed := Delivery.objects.filter(status="failed").count()):
        title = f"{counted(failed, 'message')} could not be delivered"
        items.append(Item("Undelivered", "failed", title, reverse("connections")))
    return items


def _proven_from_outside(incidents: Iterable[Case]) -> list[Case]:
    if not incidents:
        return []
    proof = ProofCheck.objects.filter(case__in=incidents, frozen__sources=[])
    found = set(proof.values_list("case", flat=True))
    return [case for case in incidents if case.pk in found]


def _ask(requests: list[Request]) -> Item:
    first = requests[0]
    title = first.requirement.step.title
    if more := len({request.requirement.step_id for request in requests}) - 1:
        title += f" (and {counted(more, 'more step')})"
    case = first.requirement.step.proposal.case
    verb = "Review" if case.behaviour.is_after_the_fact else "Approve"
    return Item(verb, "pending", title, first.get_absolute_url(), case, first.expires_at)


@require_safe
def inbox(request: PageRequest) -> HttpResponse:
    if request.GET.get("view") == "answered":
        past = pending_work.listed_requests(request.user).exclude(ended_at=None)
        page = Paged.of(request, past.order_by("-ended_at", "-pk"))
        return render(request, "inbox/answered.html", {"page": page})
    items, expired = needs(request.user), pending_work.recently_expired(request.user)
    shown = [(item.verb, item.url, item.title, item.deadline) for item in items]
    is_set_up = bool(items) or Asset.objects.exists()
    open_count = 0 if items else open_incidents().count()
    version = version_of(shown, [each.pk for each in expired], is_set_up, open_count)
    if is_unchanged(request, version):
        return nothing_new()
    context = {"needs": items, "expired": expired, "version": version, "is_set_up": is_set_up}
    context["open_count"] = open_count
    context["remaining"] = remaining() if request.user.is_admin and not items else None
    return render(request, "inbox/needs_you.html", context)
