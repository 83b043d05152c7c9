"""Rows that were loaded twice, or that a join multiplied."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

from sqlglot import exp

from catalog.models import ColumnEdge
from checks.kinds.base import count, count_distinct, count_where
from checks.monitors.layout import family_of, is_load_time
from incidents.diagnosis.upstream.days import DAY, period_of
from incidents.diagnosis.upstream.keys import known_keys, likely_key
from incidents.diagnosis.upstream.tables import Rows, UpstreamTables, as_day
from incidents.diagnosis.upstream.walk import Place, Probe, Sighting
from receipts.proof.evidence import Duplicates, Period

MAX_KEYS_TRIED = 3
# Where more keys or days than this repeat, the columns are no key of that table.
MAX_EXCEPTIONAL_SHARE = 0.25
RECENT = timedelta(days=3)


class Repeats(NamedTuple):
    """Of the groups of rows with equal values in some columns."""

    groups: int
    repeated_groups: int
    surplus_rows: int
    days: int
    days_with_repeats: int
    first_day: date | None
    last_day: date | None
    newest_day: date | None

    @property
    def are_exceptional(self) -> bool:
        if self.days * MAX_EXCEPTIONAL_SHARE >= 1:
            return self.days_with_repeats <= self.days * MAX_EXCEPTIONAL_SHARE
        return self.repeated_groups <= max(1, self.groups * MAX_EXCEPTIONAL_SHARE)


@dataclass
class DuplicatesProbe(Probe):
    failing_id: int = 0
    """The table whose key a check has found repeated, if one has."""
    _joined_on: dict[int, list[str]] = field(default_factory=dict)

    def inputs(self, tables: UpstreamTables, place: Place) -> dict[int, list[str]]:
        pk = place.asset_id
        key = place.columns or next(iter(known_keys(tables.assets[pk])), [])
        self._joined_on |= tables.sources(pk, [ColumnEdge.EVERY_COLUMN])
        sources = tables.sources(pk, key)
        return {parent: sources.get(parent, []) for parent in tables.inputs(pk)}

    def measure(self, tables: UpstreamTables, place: Place) -> Sighting | None:
        rows, columns = tables.rows(place.asset_id), tables.columns(place.asset_id)
        declared = known_keys(tables.assets[place.asset_id])
        if place.asset_id == self.failing_id:
            declared.insert(0, place.columns)
        guessed = [place.columns, likely_key(rows.table.name, columns)]
        joined = [[name] for name in self._joined_on.get(place.asset_id, [])]
        keys = dict.fromkeys(
            tuple(key)
            for key in [*declared, *guessed, *joined]
            if key and all(name.lower() in columns for name in key)
        )
        for key in map(list, list(keys)[:MAX_KEYS_TRIED]):
            repeats = _repeats(rows, key, is_key=True)
            if not repeats.surplus_rows:
                if repeats.groups:
                    return None
                continue
            copies = _repeats(rows, list(rows.table.types), is_key=False).surplus_rows
            is_key = key in declared or copies == repeats.surplus_rows
            if is_key or repeats.are_exceptional:
                return _sighting(tables, place, key, repeats, copies, is_key=is_key)
        # A second load gives the same row another load time.
        content = [n for n in rows.table.types if not is_load_time(n)] or list(rows.table.types)
        repeats = _repeats(rows, content, is_key=False)
        if repeats.surplus_rows and repeats.are_exceptional:
            copies = _repeats(rows, list(rows.table.types), is_key=False).surplus_rows
            return _sighting(tables, place, [], repeats, copies, is_key=False)
        return None


def _sighting(
    tables: UpstreamTables,
    place: Place,
    key: list[str],
    repeats: Repeats,
    copies: int,
    *,
    is_key: bool,
) -> Sighting | None:
    rows, period, is_recent = tables.rows(place.asset_id), None, False
    if repeats.first_day and repeats.last_day and repeats.newest_day:
        period = period_of(rows, [repeats.first_day, repeats.last_day])
        is_recent = repeats.newest_day - repeats.last_day <= RECENT
        # Old duplicates that the table downstream does not share are another matter.
        is_shared = _overlap(period, place.period) if place.period else place.feeds_fault
        if not is_recent and not is_shared:
            return None
    found = Duplicates(
        key=[rows.table.column(name).name for name in key],
        surplus_rows=repeats.surplus_rows,
        exact_copies=min(copies, repeats.surplus_rows),
        period=period,
    )
    is_telling = is_key or place.feeds_fault or period is not None
    # Monitors that pass have known of them all along, unless they are too new and few to alarm.
    return Sighting([found], is_recent or (is_telling and not tables.has_passed(place.asset_id)))


def _overlap(one: Period, other: Period) -> bool:
    return one.start < other.end + DAY and other.start < one.end + DAY


def _repeats(rows: Rows, names: list[str], *, is_key: bool) -> Repeats:
    columns = [rows.table.column(name) for name in names]
    values = [
        exp.cast(column, "text") if family_of(column.meta["type"]) == "other" else column
        for column in columns
    ]
    groups = rows.select(
        exp.alias_(count(), "size"),
        exp.alias_(exp.Min(this=rows.day()), "first_day"),
        exp.alias_(exp.Max(this=rows.day()), "last_day"),
    ).group_by(*values)
    if is_key:
        groups = groups.where(exp.and_(*(column.is_(exp.null()).not_() for column in columns)))
    size, first, last = map(exp.column, ("size", "first_day", "last_day"))

    def if_repeated(day: exp.Expr) -> exp.Expr:
        return exp.case().when(size > 1, day)

    totals = exp.select(
        count(),
        count_where(size > 1),
        exp.Sum(this=size - 1),
        count_distinct(last),
        count_distinct(if_repeated(last)),
        exp.Min(this=if_repeated(first)),
        exp.Max(this=if_repeated(last)),
        exp.Max(this=last.copy()),
    ).from_(groups.subquery("grouped"))
    distinct, repeated, surplus, days, bad_days, *ends = rows.table.reader.aggregates(totals)
    return Repeats(distinct, repeated, int(surplus or 0), days, bad_days, *map(as_day, ends))
