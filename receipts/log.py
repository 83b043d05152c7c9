"""Appending to the log and reading it."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from core.locks import lock
from core.wake import wake
from receipts.models import Entry, Receipt, Unplaced, Unsealed
from receipts.proof import events
from receipts.proof.encoding import canonical
from receipts.proof.records import Acting
from receipts.proof.story import Story


def append(subject: str, actor: Acting, event: events.Event) -> Entry:
    """Record an event in the caller's transaction, so that both commit or neither (rule 10)."""
    # Per subject, so numbers have no gaps while unrelated appends do not wait for each other.
    lock(f"log:{subject}")
    content = events.Entry(
        at=timezone.now(),
        subject=subject,
        number=length(subject) + 1,
        event=event.event_name,
        actor=actor,
        data=event.json_form(),
    )
    entry = Entry.objects.create(
        subject=subject,
        number=content.number,
        event=content.event,
        at=content.at,
        body=canonical(content.json_form()),
    )
    Unplaced.objects.create(entry=entry)
    if isinstance(event, events.IncidentEnded):
        Unsealed.objects.create(ending=entry)
    wake()
    return entry


def length(subject: str) -> int:
    numbers = Entry.objects.filter(subject=subject).values_list("number", flat=True)
    return numbers.order_by("-number").first() or 0


def story(subject: str) -> Story:
    return Story.of(
        entry.read() for entry in Entry.objects.filter(subject=subject).order_by("number")
    )


def search_receipts(text: str = "", outcome: str = "") -> QuerySet[Receipt]:
    found = Receipt.objects.defer("file").order_by("-pk")
    for word in text.split():
        found = found.filter(Q(title__icontains=word) | Q(cause__icontains=word))
    return found.filter(outcome=outcome) if outcome else found


def latest_receipt(subject: str) -> Receipt | None:
    return Receipt.objects.filter(subject=subject).defer("file").order_by("-pk").first()
