"""Which log entries go to the channel's thread, and which messages they may have outdated."""

from django.db.models import QuerySet

from core.prepared import prepared
from incidents.models import Incident
from integrations.models import Delivery, Service
from integrations.outbox import enqueue
from receipts import timeline
from receipts.models import Entry
from receipts.proof import events
from receipts.proof.story import Told

Kind = Delivery.Kind
_CHANGES_NO_MESSAGE = (
    events.ChecksMeasured,
    events.Commented,
    events.Reminded,
    events.PageAnswered,
)


def plan(incident: Incident, told: Told[events.Event]) -> None:
    slack = Service.of_kind("slack")
    if slack is None:
        return
    is_news = timeline.line(told).is_key and not isinstance(told.event, events.HoldReleased)
    if isinstance(told.event, events.SignalReceived):
        earlier = Entry.objects.filter(subject=told.entry.subject, number__lt=told.entry.number)
        is_news = earlier.filter(event=told.entry.event).count() < timeline.MOST_SIGNALS_TOLD
    if is_news and incident.is_urgent_work and incident.channel():
        enqueue(slack, Kind.THREAD, incident, entry=told.entry.number)
    if not isinstance(told.event, _CHANGES_NO_MESSAGE):
        refresh(incident)


def refresh(incident: Incident) -> None:
    for earlier in _one_in_each_lane(incident.pk):
        enqueue(earlier.service, Kind.REFRESH, incident, earlier.person)


@prepared
def _one_in_each_lane(incident: int) -> QuerySet[Delivery]:
    """By lane and not by message, so that one still on its way is updated after it lands."""
    written = Delivery.objects.filter(incident=incident, service__connection__kind="slack")
    return written.select_related("service", "person").distinct("lane").order_by("lane")
