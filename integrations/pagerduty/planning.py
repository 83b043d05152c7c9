"""Which log entries page someone."""

from approvals.models import Step
from catalog.models import Connection, Severity
from incidents.models import Incident, Phase
from integrations.models import Delivery, Page
from integrations.outbox import enqueue
from receipts.models import Checkpoint, Entry
from receipts.proof import events
from receipts.proof.story import Told

OPENED = "opened"
# After any of these, a stall or a failure is a new one and pages again.
_FRESH_STARTS = [each.event_name for each in (events.Proposed, events.AskedAgain, events.TakenBack)]


def plan(incident: Incident, told: Told[events.Event]) -> None:
    domain = incident.asset.governing_domain
    match event := told.event:
        case events.IncidentOpened() | events.SignalReceived() | events.Diagnosed() | events.Proposed():
            if Severity.rank(incident.severity) >= Severity.rank(domain.page_from):
                _page(domain.page, incident, OPENED)
        case events.Stalled():
            own = Step.objects.get(pk=event.step.id).asset.governing_domain
            _page(domain.page or own.page, incident, Phase.STALLED, _episode(told))
        case events.Verified(passed=False) if incident.proposals.filter(is_active=True).exists():
            _page(domain.page, incident, Phase.VERIFICATION_FAILED, _episode(told))
        case events.IncidentEnded():
            pages = list(incident.pages.all())
            # Every resolution first: a note can wait on the REST API, and a ringing phone cannot.
            for kind in (Delivery.Kind.RESOLVE, Delivery.Kind.NOTE):
                for page in pages:
                    enqueue(page.service, kind, incident, page=page.pk)


def _episode(told: Told[events.Event]) -> int:
    earlier = Entry.objects.filter(subject=told.entry.subject, number__lt=told.entry.number)
    return earlier.filter(event__in=_FRESH_STARTS).count()


def _page(connection: Connection | None, incident: Incident, reason: str, episode: int = 0) -> None:
    if connection is None:
        return
    # Two installations can page one service, and both have an incident 1.
    installation = Checkpoint.objects.earliest("size").note.partition("\n")[0]
    suffix = f"/{reason}-{episode}" if episode else ""
    page, is_new = Page.objects.get_or_create(
        dedup_key=f"{installation}/{incident}{suffix}",
        defaults={"service": connection.service, "incident": incident, "reason": reason},
    )
    if is_new or reason != Phase.STALLED:
        enqueue(page.service, Delivery.Kind.PAGE, incident, page=page.pk)
