"""Appending to the log and reading it."""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from core.locks import lock
from core.wake import wake
from receipts.models import Entry, Receipt, Unsealed
from receipts.proof import events
from receipts.proof.encoding import canonical
from receipts.proof.records import Acting
from receipts.proof.story import Story

# Every action runs these, and the ORM takes longer to write one than the database to answer it.
_LENGTH = "SELECT coalesce(max(number), 0) FROM receipts_entry WHERE subject = %s"
_INSERT = """
    WITH entry AS (
        INSERT INTO receipts_entry (subject, number, event, at, body)
        VALUES (%s, %s, %s, %s, %s) RETURNING id
    )
    INSERT INTO receipts_unplaced (entry_id) SELECT id FROM entry RETURNING entry_id
"""


def append(subject: str, actor: Acting, event: events.Event) -> Entry:
    """Record an event in the caller's transaction, so that both commit or neither (rule 10)."""
    # Per subject, so numbers have no gaps while unrelated appends do not wait for each other.
    lock(f"log:{subject}")
    number, name, at = length(subject) + 1, event.event_name, timezone.now()
    content = events.Entry(
        at=at, subject=subject, number=number, event=name, actor=actor, data=event.json_form()
    )
    columns = subject, number, name, at, canonical(content.json_form())
    entry = Entry.from_db(connection.alias, [], (_one_value(_INSERT, columns), *columns))
    if isinstance(event, events.IncidentEnded):
        Unsealed.objects.create(ending=entry)
    wake()
    return entry


def length(subject: str) -> int:
    return _one_value(_LENGTH, [subject])


def _one_value(sql: str, parameters: Sequence[Any]) -> int:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return int(cursor.fetchone()[0])


def story(subject: str) -> Story:
    bodies = Entry.objects.filter(subject=subject).order_by("number").values_list("body", flat=True)
    return Story.of(events.Entry.parse(bytes(body)) for body in bodies)


def search_receipts(text: str = "", outcome: str = "") -> QuerySet[Receipt]:
    found = Receipt.objects.defer("file").order_by("-pk")
    for word in text.split():
        found = found.filter(Q(title__icontains=word) | Q(cause__icontains=word))
    return found.filter(outcome=outcome) if outcome else found


def latest_receipt(subject: str) -> Receipt | None:
    return Receipt.objects.filter(subject=subject).defer("file").order_by("-pk").first()
