"""Turns log entries into deliveries. The cursor commits with them, so none is lost or doubled."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

from django.db import transaction

from accounts import settings_log
from accounts.models import Person
from approvals import selectors
from approvals.models import Case, Proposal, Step
from approvals.proposals.requesters import requesters
from approvals.requests import eligibility
from approvals.selectors import case_by_id
from catalog.models import Domain
from core.locks import try_lock
from core.sweeps import for_each
from core.wake import without_waking
from integrations import passkey_notices
from integrations.alerts import kibana_calls
from integrations.github import triggers as github
from integrations.models import Cursor, Delivery, Service
from integrations.outbox import enqueue, episode, tell
from integrations.pagerduty import triggers as pagerduty
from integrations.slack import triggers as slack
from integrations.webhook import triggers as webhook
from receipts.models import Entry, Leaf
from receipts.proof import events
from receipts.proof.case_history import LoggedEvent
from receipts.proof.records import IdentityRef
from steps.hold import holds
from steps.hold.models import Hold

Kind = Delivery.Kind
BATCH = 200
Planner = Callable[[Case, LoggedEvent[events.Event]], None]
_PLANNERS: dict[str, Planner] = {
    "slack": slack.plan,
    "pagerduty": pagerduty.plan,
    "kibana": kibana_calls.plan,
    "github": github.plan,
    "webhook": webhook.plan,
}


@without_waking()
def follow_log() -> None:
    while oldest_unfollowed_at() and _follow_batch():
        pass


def oldest_unfollowed_at() -> datetime | None:
    return Leaf.objects.filter(index=_position()).values_list("entry__at", flat=True).first()


def _position() -> int:
    return Cursor.objects.values_list("position", flat=True).first() or 0


@transaction.atomic
def _follow_batch() -> bool:
    if not try_lock("following"):
        return False
    start = _position()
    leaves = list(
        Leaf.objects.filter(index__gte=start).order_by("index").select_related("entry")[:BATCH]
    )
    if kinds := set(Service.objects.values_list("connection__kind", flat=True)):
        planners = [*(plan for kind, plan in _PLANNERS.items() if kind in kinds), _tell_people]
        find_case = cache(case_by_id)

        def plan_entry(entry: Entry) -> None:
            _plan(entry, planners, find_case)

        for_each([leaf.entry for leaf in leaves], plan_entry)
        if any(leaf.entry.subject == settings_log.SUBJECT for leaf in leaves):
            _follow_new_owners()
    if not Cursor.objects.update(position=start + len(leaves)):
        Cursor.objects.create(position=len(leaves))
    return bool(leaves)


def _plan(stored: Entry, planners: list[Planner], find_case: Callable[[int], Case]) -> None:
    kind, _, pk = stored.subject.partition("/")
    if stored.event in (events.StopPulled.event_name, events.StopLifted.event_name):
        _tell_of_stop(stored)
    if stored.event in (events.OrphanGrantFound.event_name, events.OrphanGrantOverdue.event_name):
        for person in Person.objects.admins():
            tell(person, Kind.ACCESS, None, subject=stored.subject, entry=stored.number)
    passkey_notices.plan(stored)
    if kind != "incident":
        return
    case, logged = find_case(int(pk)), LoggedEvent.of(stored.read())

    @transaction.atomic
    def plan_with(planner: Planner) -> None:
        planner(case, logged)

    # Each in its own savepoint, so that one service's error cannot lose another's messages.
    for_each(planners, plan_with)


@transaction.atomic
def _tell_of_stop(stored: Entry) -> None:
    """To the admins, who can lift it, and to every domain's channel."""
    about: dict[str, Any] = {"subject": stored.subject, "entry": stored.number}
    for person in Person.objects.admins():
        tell(person, Kind.STOP, None, **about)
    if slack := Service.of_kind("slack"):
        for channel in set(Domain.objects.exclude(channel="").values_list("channel", flat=True)):
            enqueue(slack, Kind.STOP, lane=f"stop/{channel}", channel=channel, **about)


def _people(named: list[IdentityRef]) -> list[Person]:
    return list(Person.objects.filter(pk__in=[who.id for who in named if who.kind == "person"]))


def _tell_people(case: Case, logged: LoggedEvent[events.Event]) -> None:
    match event := logged.event:
        case events.Asked():
            for person in _people(event.asked):
                asks = selectors.requests().filter(requirement=event.seat.id, approver=person)
                # One message covers all of a person's requests, so duplicates are dropped.
                tell(person, Kind.ASK, case, proposal=asks[0].requirement.step.proposal_id)
        case events.Reminded():
            proposal = Step.objects.get(pk=event.step.id).proposal_id
            for person in _people(event.people):
                tell(person, Kind.REMINDER, case, proposal=proposal)
        case events.StepStarted():
            for person in _people(event.handed_to):
                _tell_of_step(person, case, event.step.id)
        case events.ReleaseRequested():
            for person in _people(event.owners):
                _tell_of_release(person, case, event.hold)
        case events.GrantInterrupted() | events.RequesterDeactivated():
            step = Step.objects.get(pk=event.step)
            people = [*eligibility.doers(step), *requesters(step), *Person.objects.admins()]
            for person in dict.fromkeys(each for each in people if each.is_active):
                tell(person, Kind.NEWS, case, proposal=step.proposal_id, entry=logged.entry.number)
        case (
            events.StepUnknown()
            | events.StepNoted()
            | events.RevocationOverdue()
            | events.AutoApprovalLimitReached()
        ):
            step = Step.objects.get(pk=event.step)
            admins = Person.objects.admins() if isinstance(event, events.RevocationOverdue) else []
            for person in dict.fromkeys([*eligibility.doers(step), *admins]):
                tell(person, Kind.NEWS, case, proposal=step.proposal_id, entry=logged.entry.number)
        case (
            events.Decided(decision="denied")
            | events.StepEnded(status="failed")
            | events.Stalled()
            | events.Verified(passed=False)
        ):
            if proposal_now := case.proposals.filter(is_active=True).first():
                for person in _concerned(proposal_now, logged):
                    once = f"{logged.entry.event}:{case.pk}:{episode(logged)}:{person.pk}"
                    tell(person, Kind.NEWS, case, once=once, proposal=proposal_now.pk)


def _concerned(proposal: Proposal, logged: LoggedEvent[events.Event]) -> list[Person]:
    """Who is notified of a stuck proposal: its authors, and those who can restart it."""
    people = _people(proposal.writers())
    case = proposal.case
    is_paged = case.is_urgent and any(domain.page for domain in case.domains())
    if isinstance(logged.event, events.Stalled) and not is_paged:
        people += Person.objects.admins()  # There is no on-call to page.
    if isinstance(logged.event, events.StepEnded) and logged.entry.actor.kind == "system":
        people += eligibility.doers(Step.objects.get(pk=logged.event.step))
    if isinstance(logged.event, events.Verified):
        people += [
            person for step in proposal.current_steps() for person in eligibility.doers(step)
        ]
    return [
        person
        for person in dict.fromkeys(people)
        if not person.identity().among([logged.entry.actor])
    ]


def _tell_of_step(person: Person, case: Case, step: int) -> None:
    tell(person, Kind.TASK, case, once=f"task:{step}:{person.pk}", step=step)


def _tell_of_release(person: Person, case: Case, hold: int) -> None:
    tell(person, Kind.RELEASE, case, once=f"release:{hold}:{person.pk}", hold=hold)


def _follow_new_owners() -> None:
    """Work under way passes to its asset's new owner. Both the old and the new must hear of it."""
    for step in Step.objects.filter(status=Step.Status.RUNNING, attempt=""):
        slack.refresh(step.proposal.case)
        for person in eligibility.doers(step):
            _tell_of_step(person, step.proposal.case, step.pk)
    for hold in Hold.objects.filter(status=Hold.Status.RELEASE_DUE):
        for person in holds.keepers(hold):
            _tell_of_release(person, hold.case, hold.pk)
