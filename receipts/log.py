"""Appending to the log and reading it."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from django.contrib.postgres.expressions import ArraySubquery
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Case, F, Max, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import JSONArray
from django.utils import timezone

from core.locks import lock
from core.search import contains_word
from core.sql import execute
from core.wake import wake
from receipts.models import Entry, KeptText, Receipt, Unsealed
from receipts.proof import events, texts
from receipts.proof.case_history import CaseHistory
from receipts.proof.encoding import canonical, digest, read_json
from receipts.proof.records import ActorSnapshot
from receipts.search import as_text

_TOTAL_LENGTH = """
    SELECT coalesce(sum((SELECT max(number) FROM receipts_entry WHERE subject = name)), 0)
    FROM unnest(%s::text[]) AS name
"""

_INSERT = """
    WITH entry AS (
        INSERT INTO receipts_entry (subject, number, event, at, body)
        VALUES (%s, %s, %s, %s, %s) RETURNING id
    ), kept AS (
        INSERT INTO receipts_kepttext (entry_id, field, salt, text)
        SELECT id, each.* FROM entry, unnest(%s::text[], %s::text[], %s::text[]) AS each
    )
    INSERT INTO receipts_unplaced (entry_id) SELECT id FROM entry RETURNING entry_id
"""
_COPY = "COPY receipts_entry (subject, number, event, at, body) FROM STDIN"
_QUEUE_FOR_SEQUENCER = """
    INSERT INTO receipts_unplaced (entry_id)
    SELECT id FROM receipts_entry WHERE subject = %s AND number > %s
"""


def append(subject: str, actor: ActorSnapshot, event: events.Event) -> Entry:
    """Record an event in the caller's transaction, so that both commit or neither (rule 10)."""
    # Per subject, so numbers have no gaps while unrelated appends do not wait for each other.
    lock(f"log:{subject}")
    columns, kept = _columns(subject, length(subject) + 1, actor, event)
    salts, words = [each.salt for each in kept.values()], [each.text for each in kept.values()]
    [(pk,)] = execute(_INSERT, *columns, list(kept), salts, words)
    entry = Entry.from_db(DEFAULT_DB_ALIAS, [], (pk, *columns))
    if isinstance(event, events.IncidentEnded):
        Unsealed.objects.create(ending=entry)
    wake()
    return entry


def append_many(
    subject: str, actor: ActorSnapshot, changes: Sequence[events.SettingChanged]
) -> None:
    """As `append`, with a constant number of queries. These events have no erasable text."""
    if not changes:
        return
    lock(f"log:{subject}")
    before = length(subject)
    with connection.cursor() as cursor:
        with cursor.copy(_COPY) as copy:
            for number, change in enumerate(changes, before + 1):
                copy.write_row(_columns(subject, number, actor, change)[0])
        cursor.execute(_QUEUE_FOR_SEQUENCER, [subject, before])
    wake()


def _columns(
    subject: str, number: int, actor: ActorSnapshot, event: events.Event
) -> tuple[tuple[str, int, str, datetime, bytes], dict[str, texts.Text]]:
    """The entry's row, and the texts that it commits to."""
    data = event.json_form()
    kept = texts.take_out(event.event_name, data)
    content = events.Entry(
        at=timezone.now(),
        subject=subject,
        number=number,
        event=event.event_name,
        actor=actor,
        data=data,
        commitments={field: text.commitment() for field, text in kept.items()},
        rules=events.RULES_VERSION,
    )
    body = canonical(content.model_dump(mode="json", exclude=None if kept else {"commitments"}))
    return (subject, number, content.event, content.at, body), kept


def length(subject: str) -> int:
    return int(Entry.objects.filter(subject=subject).aggregate(last=Max("number"))["last"] or 0)


def total_length(subjects: list[str]) -> int:
    return int(execute(_TOTAL_LENGTH, subjects)[0][0])


def history(subject: str) -> CaseHistory:
    return CaseHistory.of(read_many(Entry.objects.filter(subject=subject).order_by("number")))


def read_many(entries: QuerySet[Entry]) -> Iterator[events.Entry]:
    """With their texts, in one query."""
    kept = KeptText.objects.filter(entry=OuterRef("pk"), erased_in="")
    pairs = ArraySubquery(kept.values(pair=JSONArray("field", "text")))
    for body, its in entries.values_list("body", pairs):
        yield texts.put_back(events.Entry.parse(bytes(body)), dict(its))


def search_receipts(text: str = "", outcome: str = "") -> QuerySet[Receipt]:
    """Each has `shown_outcome`, which tells merged incidents from other unverified ones."""
    is_merged = Q(outcome="unverified") & ~Q(ended__contains='"merged_into":null')
    receipts: QuerySet = Receipt.objects.alias(ended=as_text("ending__body")).annotate(
        shown_outcome=Case(
            When(is_merged, then=Value("merged")), default=F("outcome"), output_field=TextField()
        )
    )
    found = receipts.defer("file").order_by("-pk")
    for word in text.split():
        found = found.filter(contains_word(word, "title", "cause"))
    return found.filter(shown_outcome=outcome) if outcome else found


def latest_receipt(subject: str) -> Receipt | None:
    return Receipt.objects.filter(subject=subject).defer("file").order_by("-pk").first()


def receipt_digest(receipt: Receipt) -> str:
    """The same as `VerifiedReceipt.digest`."""
    entries = Entry.objects.filter(subject=receipt.subject, number__lte=receipt.ending.number)
    bodies = entries.order_by("number").values_list("body", flat=True)
    return digest([read_json(bytes(body), "An entry") for body in bodies])
