"""Rows were loaded twice: delete the surplus copies, and rebuild.

A copy equals another row in every column. Rows that differ in anything are left to their owner.
"""

from collections.abc import Iterator
from datetime import timedelta
from math import gcd

from approvals.step_kind import Fields
from catalog.models import Asset
from checks.tables import Table
from connectors.dbt.edits.model_sql import identifier
from core.text import counted, listing
from incidents.diagnosis.upstream.keys import known_keys
from incidents.drafting import guards
from incidents.drafting.context import DraftingContext, in_words, table_of
from incidents.drafting.fixes import CannotDraft, Fix
from incidents.drafting.sql_steps import sql_name, sql_step
from receipts.proof.evidence import Duplicates, ExtraRows, Period

LOOK_BACK = timedelta(days=28)
# With fewer different rows than this, all of them may repeat by chance.
MIN_REPEATED_TOGETHER = 10
MAX_GROUP_SIZES = 10_000
_DELETE = """\
DELETE FROM {table} AS t
USING (
    SELECT s.tableoid AS part, s.ctid AS place,
        row_number() OVER (PARTITION BY ROW(s.*)::text ORDER BY s.ctid) AS nth{counting}
    FROM {table} AS s{scope}
) AS found
WHERE t.tableoid = found.part AND t.ctid = found.place
    AND {is_surplus}"""
_COUNTING = ",\n        count(*) OVER (PARTITION BY ROW(s.*)::text) AS copies"
# If the table is cleaned while the step waits, rows that are alike by nature must not be halved.
_IF_STILL_MULTIPLIED = """found.nth > found.copies / {loads}
    AND NOT EXISTS (
        SELECT FROM {table} AS s{scope}
        GROUP BY ROW(s.*)::text HAVING count(*) % {loads} <> 0
    )"""


def draft(context: DraftingContext) -> Iterator[Fix]:
    candidates: list[Duplicates | ExtraRows] = [
        *context.at_source(Duplicates),
        *context.at_source(ExtraRows),
    ]
    if not (source := context.source) or not candidates:
        return
    found, title = candidates[0], f"Delete the surplus copies in {source}"
    if isinstance(found, Duplicates) and found.exact_copies < found.surplus_rows:
        differing = counted(found.surplus_rows - found.exact_copies, "row")
        raise CannotDraft(
            title, f"{differing} repeat {listing(found.key)} with other values, so are no copies."
        )
    has_key = isinstance(found, Duplicates) and _is_a_true_key(context, source, found.key)
    if source.connection and source.connection.kind == "postgres":
        with table_of(source) as table:
            planned = _statement(table, found.period, has_key=has_key)
        if planned is None and isinstance(found, Duplicates):
            raise CannotDraft(title, "Rows there may be alike without being copies.")
        if planned is None:
            return
        surplus, step = planned[0], sql_step("delete-copies", title, source, planned[1])
    elif isinstance(found, Duplicates) and has_key:
        surplus, step = found.surplus_rows, _by_hand(title, source, found)
    else:
        return
    where = f", where {in_words(found.period)}" if found.period else ""
    yield Fix(
        title=title,
        cause=f"Rows were loaded into {source} more than once{where}. It has "
        f"{counted(surplus, 'surplus row')}, each equal to another in every column.",
        origin=source,
        steps=[step],
        period=found.period,
        guard=guards.test_for(source, [found]) if has_key else None,
    )


def _is_a_true_key(context: DraftingContext, source: Asset, key: list[str]) -> bool:
    """The diagnosis may have guessed it from a name."""
    known = [[name.lower() for name in each] for each in known_keys(source)]
    failed = [[each.column.lower()] for each in context.symptoms if each.shape == "duplicates"]
    return bool(key) and [name.lower() for name in key] in [*known, *failed]


def _statement(table: Table, period: Period | None, *, has_key: bool) -> tuple[int, str] | None:
    """How many rows are surplus, and the DELETE. None unless that is certain."""
    sizes = _group_sizes(table, period)
    if set(sizes) <= {1}:
        return None
    scope = f"\n    WHERE {_within(table, 's', period)}" if period else ""
    rows, groups = sum(size * number for size, number in sizes.items()), sum(sizes.values())
    if has_key or _had_no_repeats(table, period, at_least=groups):
        surplus, counting, is_surplus = rows - groups, "", "found.nth > 1"
    elif (loads := gcd(*sizes)) > 1 and groups >= MIN_REPEATED_TOGETHER:
        # Rows can be alike here, and the whole period was loaded that many times.
        surplus, counting = rows - rows // loads, _COUNTING
        is_surplus = _IF_STILL_MULTIPLIED.format(loads=loads, table=sql_name(table), scope=scope)
    else:
        return None
    if period:
        is_surplus += f"\n    AND {_within(table, 't', period)}"
    parts = {"counting": counting, "scope": scope, "is_surplus": is_surplus}
    return surplus, _DELETE.format(table=sql_name(table), **parts)


def _had_no_repeats(table: Table, period: Period | None, at_least: int) -> bool:
    if period is None:
        return False
    before = Period(column=period.column, start=period.start - LOOK_BACK, end=period.start)
    sizes = _group_sizes(table, before)
    return set(sizes) == {1} and sizes[1] >= max(at_least, MIN_REPEATED_TOGETHER)


def _group_sizes(table: Table, period: Period | None) -> dict[int, int]:
    """How many different rows occur once, how many twice, and so on."""
    scope = f"WHERE {_within(table, 's', period)}" if period else ""
    groups = f"SELECT count(*) AS size FROM {sql_name(table)} AS s {scope} GROUP BY ROW(s.*)::text"
    return dict(table.rows(f"SELECT size, count(*) FROM ({groups}) g GROUP BY 1", MAX_GROUP_SIZES))


def _within(table: Table, alias: str, period: Period) -> str:
    column = f"{alias}.{identifier(table.column(period.column).name, 'postgres')}"
    start, end = (at.isoformat(sep=" ") for at in (period.start, period.end))
    return f"{column} >= '{start}' AND {column} < '{end}'"


def _by_hand(title: str, source: Asset, found: Duplicates) -> Fields:
    where = f" where {in_words(found.period)}" if found.period else ""
    return {
        "key": "delete-copies",
        "kind": "manual",
        "title": title,
        "asset": source.name,
        "instructions": f"Of the rows{where}, keep one of each set that is equal in every column. "
        f"That deletes {counted(found.surplus_rows, 'row')}. Keep a copy of them first.",
        "undo": "Insert the rows again from the copy.",
    }
