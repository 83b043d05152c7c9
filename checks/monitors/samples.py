"""Aggregates of a table's first rows, which tell what its columns hold."""

from dataclasses import dataclass

from sqlglot import exp

from checks.kinds.base import count, count_distinct, count_where
from checks.monitors.series import CHARACTERS, finite_number, has_character
from checks.tables import ALIAS, Table

SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Sample:
    values: int
    distinct: int
    largest: float
    """In size. Zero unless it was asked for."""
    with_character: dict[str, int]


def take_sample(
    table: Table, rows: exp.Select, names: list[str], texts: list[str], amounts: list[str]
) -> tuple[int, dict[str, Sample]]:
    """Return the sample's size, and each named column's aggregates."""
    if not names:
        return 0, {}
    wanted = {("", "rows"): count()}
    for name in names:
        column = table.column(name)
        wanted[name, "values"] = count(column)
        wanted[name, "distinct"] = count_distinct(column)
        if name in amounts:
            wanted[name, "largest"] = exp.Max(this=exp.Abs(this=finite_number(column)))
        for each in CHARACTERS if name in texts else ():
            wanted[name, each] = count_where(has_character(exp.cast(column, "text"), [each]))
    query = exp.Select(expressions=list(wanted.values())).from_(
        _first(table, rows, names), copy=False
    )
    found = dict(zip(wanted, table.reader.aggregates(query), strict=True))
    return found["", "rows"], {
        name: Sample(
            found[name, "values"],
            found[name, "distinct"],
            float(found.get((name, "largest")) or 0),
            {each: found[name, each] for each in CHARACTERS if name in texts},
        )
        for name in names
    }


def are_exact_copies(table: Table, rows: exp.Select, key: str, names: list[str]) -> bool:
    """Whether some rows share that key, and are then the same in all of those columns."""
    names = list(dict.fromkeys([key, *names]))
    columns = [table.column(name) for name in names]
    different = exp.select(table.column(key), count().as_("spellbook_copies"))
    different = different.from_(_first(table, rows, names)).group_by(*columns)
    most_copies = exp.Max(this=exp.column("spellbook_copies"))
    query = exp.select(count(table.column(key)), count_distinct(table.column(key)), most_copies)
    versions, keys, copies = table.reader.aggregates(query.from_(_named_as_table(different)))
    return bool(versions == keys and copies > 1)


def _first(table: Table, rows: exp.Select, names: list[str]) -> exp.Subquery:
    return _named_as_table(rows.select(*map(table.column, names)).limit(SAMPLE_ROWS))


def _named_as_table(query: exp.Select) -> exp.Subquery:
    return query.subquery(exp.to_identifier(ALIAS, quoted=True))
