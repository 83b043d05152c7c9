"""Turns a few real incidents into a long history, by copying their rows in SQL.

A copy has its own ids and times. Its log entries keep the original's bytes, its leaves have
made-up hashes and its receipt has no file, so it is there to be searched past, and not to be read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.models import DateTimeField, Field, Max, Model

from approvals.models import ApprovalRequirement, Case, CaseAsset, Proposal, Request, Revision, Step
from checks.models import CheckRun, Monitor, ProofCheck
from incidents.models import Incident
from integrations.models import Cursor, Delivery
from receipts import tree
from receipts.models import Checkpoint, Entry, KeptText, Leaf, Receipt
from receipts.proof import checkpoints
from receipts.sequencer import latest_head
from receipts.signing_keys import signing_key
from steps.hold.models import Hold

TABLES: list[type[Model]] = [
    *(Case, CaseAsset, ProofCheck, CheckRun, Proposal, Revision, Step, Step.assets.through),
    *(ApprovalRequirement, Request, Hold, Delivery, Entry, KeptText, Receipt),
]
BETWEEN_INCIDENTS = timedelta(minutes=15)
Batch = dict[type[Model], range]
"""The ids that some incidents took in each table."""


def _next_ids() -> dict[type[Model], int]:
    return {t: (t._default_manager.aggregate(last=Max("pk"))["last"] or 0) + 1 for t in TABLES}


@contextmanager
def recording() -> Iterator[Batch]:
    batch: Batch = {}
    first = _next_ids()
    yield batch
    batch |= {table: range(first[table], end) for table, end in _next_ids().items()}


@transaction.atomic
def multiply(batch: Batch, copies: int) -> None:
    """The last copy is of today, and each one before it is older."""
    free = _next_ids()
    shifts = {t: f"({free[t] - ids.start} + copy * {len(ids)})" for t, ids in batch.items()}
    age = f"({copies - 1} - copy) * interval '{BETWEEN_INCIDENTS * len(batch[Case])}'"
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # Skips the foreign keys.
        shifts[Incident] = shifts[Case]  # An incident has its case's id.
        for table, ids in (batch | {Incident: batch[Case]}).items():
            name, fields = table._meta.db_table, table._meta.local_concrete_fields
            key = "case_ptr_id" if table is Incident else "id"
            only = "AND subject LIKE 'incident/%'" if table is Entry else ""
            cursor.execute(
                f"""INSERT INTO {name} ({", ".join(f'"{field.column}"' for field in fields)})
                SELECT {", ".join(_copied(field, shifts, age) for field in fields)}
                FROM generate_series(0, {copies - 1}) copy, LATERAL (
                    SELECT * FROM {name} WHERE {key} >= {ids.start} AND {key} < {ids.stop} {only}
                    ORDER BY {key}
                ) original"""
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), TABLES):
            cursor.execute(statement)
    _place(free[Entry])


def _copied(field: Field, shifts: dict[type[Model], str], age: str) -> str:
    column, points_at = f'"{field.column}"', field.related_model
    if field.primary_key:
        return f"{column} + {shifts[field.model]}"
    if isinstance(points_at, type) and points_at in shifts:
        return f"{column} + {shifts[points_at]}"
    if isinstance(field, DateTimeField):
        return f"{column} - {age}"
    return {
        "subject": f"'incident/' || split_part(subject, '/', 2)::bigint + {shifts[Case]}",
        "once": f"once || '/' || {shifts[Delivery]}",
        "file": "''",
        "uuid": "gen_random_uuid()",
    }.get(field.name, column)


def _place(first_entry: int) -> None:
    """Later entries get real proofs, as long as a tree of this size makes them."""
    head = latest_head()
    assert head is not None
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        # A leaf holds a hash for itself, and one for each 1 that ends its index in binary.
        cursor.execute(
            """INSERT INTO receipts_leaf (index, entry_id, hashes)
            SELECT index, id,
                repeat(md5(id::text), bit_count((index # (index + 1))::bit(64))::int)::bytea
            FROM (
                SELECT id, %s + row_number() OVER (ORDER BY id) - 1 AS index
                FROM receipts_entry WHERE id >= %s
            ) placed""",
            [head.size, first_entry],
        )
        size = head.size + cursor.rowcount
    grown = checkpoints.TreeHead(head.origin, size, tree.frontier(size).root())
    Checkpoint.objects.create(size=size, note=checkpoints.sign(grown, signing_key()))
    Cursor.objects.update(position=size)


def row_counts() -> str:
    shown = (
        Case,
        Entry,
        Leaf,
        Receipt,
        Proposal,
        Step,
        ApprovalRequirement,
        Request,
        Monitor,
        CheckRun,
        Delivery,
    )
    return ", ".join(f"{t._meta.verbose_name} {t._default_manager.count():,}" for t in shown)
