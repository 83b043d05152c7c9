"""A source's column was renamed or retyped: alias or cast it in the first models that read it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from catalog.models import Asset
from checks.kinds.base import count_where
from checks.tables import Table
from connectors.dbt.edits import column_edits, source_edits
from connectors.dbt.edits.model_sql import Relation
from connectors.errors import ConnectorError, Refused
from core.text import listing
from incidents.drafting.context import DraftingContext, spanning, table_of
from incidents.drafting.fixes import Fix, writing
from incidents.drafting.project_files import edit_readers
from receipts.proof.evidence import DamagedValues, MissingColumn, RetypedColumn

# The old column may have had nulls of its own.
MIN_FILLED_SHARE = 0.5


def draft(context: DraftingContext) -> Iterator[Fix]:
    if not (source := context.source):
        return
    renamed = {c.column: c.renamed_to for c in context.at_source(MissingColumn) if c.renamed_to}
    retyped = context.at_source(RetypedColumn)
    emptied = [each for each in context.at_source(DamagedValues) if each.damage == "nulls"]
    superseded = _successors(source, emptied)
    if not (renamed or retyped or superseded):
        return
    assert source.connection
    dialect, moved = source.connection.kind, renamed | superseded
    columns = [*moved, *(each.column for each in retyped)]
    title = f"Update the models that read {listing(columns)} from {source}"

    def edit_yaml(text: str, relation: Relation) -> str:
        for old, new in renamed.items():
            text = source_edits.rename_column(text, relation, old, new)
        return text

    changes = [
        *(f"{old} was renamed to {new}" for old, new in renamed.items()),
        *(f"{new} is now filled in place of {old}" for old, new in superseded.items()),
        *(f"{each.column} changed from {each.old_type} to {each.new_type}" for each in retyped),
    ]
    with writing(title):
        reads = [
            *(column_edits.renamed(old, new, dialect) for old, new in renamed.items()),
            *(column_edits.superseded(old, new, dialect) for old, new in superseded.items()),
            *(column_edits.cast(each.column, each.old_type, dialect) for each in retyped),
        ]
        for each in retyped:
            _require_lossless(source, each)
        fix = edit_readers(title, source, changes, reads, edit_yaml)
    yield replace(
        fix,
        has_wrong_rows=bool(superseded),
        period=spanning([each.period for each in emptied]),
        absorbed_columns=[*columns, *moved.values()],
    )


def _successors(source: Asset, emptied: list[DamagedValues]) -> dict[str, str]:
    """A loader meets a rename further upstream by adding a column, and leaving the old one null."""
    if not emptied:
        return {}
    with table_of(source) as table:
        found = {each.column: _took_over(table, each) for each in emptied}
    return {old: names[0] for old, names in found.items() if len(names) == 1}


def _took_over(table: Table, damage: DamagedValues) -> list[str]:
    """The columns of its type that were empty until it became so, and have been filled since."""
    old = table.column(damage.column)
    alike = [name for name, kind in table.types.items() if kind == old.meta["type"]]
    names = [name for name in alike if name != old.name]
    if not names or not damage.period:
        return []
    day = exp.cast(table.column(damage.period.column), "date")
    is_earlier = day < exp.cast(exp.Literal.string(str(damage.period.start.date())), "date")
    is_gap = exp.and_(old.is_(exp.null()), is_earlier.not_())
    counts = [count_where(is_earlier), count_where(is_gap)]
    for new in map(table.column, names):
        is_filled = new.is_(exp.null()).not_()
        conflicts = exp.and_(is_filled, exp.or_(is_earlier, new.neq(old)))
        counts += [count_where(conflicts), count_where(exp.and_(is_gap, is_filled))]
    earlier, gaps, *rest = table.aggregates(*counts)
    return [
        name
        for name, conflicts, filled in zip(names, rest[::2], rest[1::2], strict=True)
        if earlier and not conflicts and filled > gaps * MIN_FILLED_SHARE
    ]


def _require_lossless(source: Asset, change: RetypedColumn) -> None:
    """A cast to a narrower type would round or cut the new values without a word."""
    with table_of(source) as table:
        column = table.column(change.column)
        narrowed = exp.cast(column, change.old_type, dialect=table.reader.dialect)
        is_number = re.match("(small|big)?int|num|dec|double|real|float", change.old_type, re.I)
        common = "numeric" if is_number else change.new_type
        if not is_number and re.match("text|string|(var)?char", change.new_type, re.IGNORECASE):
            common = change.old_type  # One date has many spellings, so it only has to parse.
        there, back = (
            exp.cast(e, common, dialect=table.reader.dialect) for e in (column, narrowed)
        )
        try:
            [changed] = table.aggregates(count_where(there.neq(back)))
        except ConnectorError as error:
            raise Refused(f"{change.column} cannot be cast to {change.old_type}. {error}") from None
    if changed:
        raise Refused(f"A cast to {change.old_type} would alter values of {change.column}.")
