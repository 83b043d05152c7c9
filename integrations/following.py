"""Turns log entries into deliveries. The cursor commits with them, so none is lost or doubled."""

from django.db import transaction

from accounts.models import Person
from approvals import eligibility, selectors
from approvals.models import Proposal, Step
from core.locks import try_lock
from core.sweeps import for_each
from incidents.models import Incident
from incidents.selectors import incidents
from integrations.models import Cursor, Delivery, Service
from integrations.outbox import tell
from integrations.pagerduty import planning as pagerduty
from integrations.slack import planning as slack
from receipts.models import Entry, Leaf
from receipts.proof import events
from receipts.proof.records import Who
from receipts.proof.story import Told

Kind = Delivery.Kind
BATCH = 200


def follow_log() -> None:
    while Leaf.objects.filter(index__gte=_position()).exists() and _follow_batch():
        pass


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
    if Service.objects.exists():
        for_each([leaf.entry for leaf in leaves], _plan)
    Cursor.objects.update_or_create(pk=1, defaults={"position": start + len(leaves)})
    return bool(leaves)


@transaction.atomic
def _plan(stored: Entry) -> None:
    kind, _, pk = stored.subject.partition("/")
    if kind == "incident":
        incident, entry = incidents().get(pk=pk), stored.read()
        told = Told(entry, entry.read())
        slack.plan(incident, told)
        pagerduty.plan(incident, told)
        _tell_people(incident, told)
    elif stored.event == events.SettingChanged.event_name:
        _follow_new_owners()


def _people(named: list[Who]) -> list[Person]:
    return list(Person.objects.filter(pk__in=[who.id for who in named if who.kind == "person"]))


def _tell_people(incident: Incident, told: Told[events.Event]) -> None:
    match event := told.event:
        case events.Asked():
            for person in _people(event.asked):
                asks = selectors.requests().filter(seat=event.seat.id, approver=person)
                # One message covers a person's whole part, so several entries queue it once.
                tell(person, Kind.ASK, incident, proposal=asks[0].seat.step.proposal_id)
        case events.Reminded():
            proposal = Step.objects.get(pk=event.step.id).proposal_id
            for person in _people(event.people):
                tell(person, Kind.REMINDER, incident, proposal=proposal)
        case events.StepStarted():
            for person in _people(event.handed_to):
                tell(person, Kind.TASK, incident, step=event.step.id)
        case events.ReleaseRequested():
            for person in _people(event.owners):
                tell(person, Kind.RELEASE, incident, hold=event.hold)
        case (
            events.Decided(decision="denied")
            | events.StepEnded(status="failed")
            | events.Stalled()
            | events.Verified(passed=False)
        ):
            if proposal_now := incident.proposals.filter(is_active=True).first():
                for person in _concerned(proposal_now, told):
                    tell(person, Kind.NEWS, incident, proposal=proposal_now.pk)


def _concerned(proposal: Proposal, told: Told[events.Event]) -> list[Person]:
    """A fix that has stopped goes back to its authors, and to those who can get it going again."""
    people = _people(proposal.writers())
    if isinstance(told.event, events.Verified):
        people += [
            person for step in proposal.current_steps() for person in eligibility.doers(step)
        ]
    return [
        person for person in dict.fromkeys(people) if not person.who().among([told.entry.actor])
    ]


def _follow_new_owners() -> None:
    """A step under way passes to its asset's new owner, who has to hear of it."""
    for step in Step.objects.filter(status=Step.Status.RUNNING):
        incident = step.proposal.incident
        had = incident.deliveries.filter(kind=Kind.TASK, about__step=step.pk)
        for person in eligibility.doers(step):
            if not had.filter(person=person).exists():
                tell(person, Kind.TASK, incident, step=step.pk)
