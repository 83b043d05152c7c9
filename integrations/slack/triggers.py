"""Which log entries go to the channel's thread, and which messages they may have outdated."""

from django.db.models import Count, Q

from approvals.models import Case
from integrations.models import Delivery, Service
from integrations.outbox import enqueue
from receipts import timeline
from receipts.models import Entry
from receipts.proof import events
from receipts.proof.case_history import LoggedEvent

Kind = Delivery.Kind
_CHANGES_NO_MESSAGE = (
    events.ChecksMeasured,
    events.Commented,
    events.Reminded,
    events.PageAnswered,
)


def plan(case: Case, logged: LoggedEvent[events.Event]) -> None:
    slack = Service.of_kind("slack")
    if slack is None:
        return
    if _is_news(logged) and case.is_urgent and case.channel():
        enqueue(slack, Kind.THREAD, case, entry=logged.entry.number)
    if not isinstance(logged.event, _CHANGES_NO_MESSAGE):
        refresh(case)


def _is_news(logged: LoggedEvent[events.Event]) -> bool:
    entry = logged.entry
    alike = Entry.objects.filter(subject=entry.subject, number__lt=entry.number, event=entry.event)
    match logged.event:
        case events.HoldReleased():
            return False
        case events.SignalReceived():
            return alike.count() < timeline.MAX_SIGNALS_SHOWN
        case events.Diagnosed() if last := alike.order_by("number").last():
            return not timeline.says_the_same(LoggedEvent.of(last.read()), logged)
    return timeline.line(logged).is_key


def refresh(case: Case) -> None:
    """Queued by lane, so that a message that is still being sent is updated afterwards.

    One that is already waiting will do: it and whatever follows it are rendered after this.
    """
    sent = Delivery.objects.filter(case=case, service__connection__kind="slack")
    is_waiting = Q(kind=Kind.REFRESH, status=Delivery.Status.QUEUED)
    lanes = sent.values("service_id", "person_id", "lane").order_by("lane")
    Delivery.objects.bulk_create(
        Delivery(kind=Kind.REFRESH, case=case, **lane)
        for lane in lanes.alias(waiting=Count("pk", filter=is_waiting)).filter(waiting=0)
    )
