"""The one query of a scan: every series of a table, grouped by day."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

from django.utils import timezone
from sqlglot import exp

from checks.kinds.base import count, count_distinct, count_where
from checks.monitors import times
from checks.monitors.layout import Layout, TimeColumn, family_of
from checks.monitors.series import (
    FIRST,
    HOURS,
    LAST,
    OLDER,
    ROWS,
    SIGNIFICANT_DIGITS,
    UNDATED,
    Periods,
    Series,
    Stats,
    added,
    aggregate,
    series_of,
    value_of,
)
from checks.tables import Table

MAX_PERIODS = 4000
DayRange = tuple[date, date]


def observe(table: Table, layout: Layout, ranges: Sequence[DayRange] = ()) -> Periods:
    """Measure those days, or with none the whole table."""
    time = layout.time
    if time and not ranges and not layout.is_read_whole:
        ranges = [(time.first_day, last_day())]
    selected, wanted = _measures(table, layout)
    rows = exp.Select(expressions=selected).from_(table.sql, copy=False)
    if time is None:
        query = exp.Select(expressions=list(wanted.values()))
        values = table.reader.aggregates(query.from_(rows.subquery("measured"), copy=False))
        return _rounded({UNDATED: _stats(list(wanted), values)})
    moment = times.moment(table.column(time.name), time.family)
    if ranges:
        # A day more each way, since a time that carries its zone can fall on another day in UTC.
        spans = [times.within(moment, one - times.DAY, two + times.DAY) for one, two in ranges]
        rows = rows.where(exp.or_(*spans), copy=False)
    rows = rows.select(*_dating(moment, time), copy=False)
    wanted |= {FIRST: exp.Min(this=_named("moment")), LAST: exp.Max(this=_named("moment"))}
    if time.is_load_time and time.family == "timestamp":
        hour = exp.Extract(this=exp.var("HOUR"), expression=_named("moment"))
        wanted[HOURS] = count_distinct(hour)
    query = exp.Select(expressions=[_named("period"), _named("is_older"), *wanted.values()])
    query = query.from_(rows.subquery("measured", copy=False), copy=False)
    parts: dict[str, list[Stats]] = defaultdict(list)
    for day, is_older, *values in table.rows(query.group_by("1", "2", copy=False), MAX_PERIODS):
        start = times.as_datetime(day)
        period = start.date().isoformat() if start else OLDER if is_older else UNDATED
        parts[period].append(_stats(list(wanted), values))
    kept = [period for period in parts if not ranges or is_within(period, ranges)]
    return _rounded({period: added(parts[period]) for period in kept})


def last_day() -> date:
    """Tomorrow has begun in the east. Later rows count as undated."""
    return timezone.now().date() + times.DAY


def is_within(period: str, ranges: Sequence[DayRange]) -> bool:
    return any(first.isoformat() <= period <= last.isoformat() for first, last in ranges)


def _named(name: str) -> exp.Column:
    return exp.column(name, "measured")


def _measures(table: Table, layout: Layout) -> tuple[list[exp.Expr], dict[str, exp.Expr]]:
    """What is selected from each row, and the aggregates of that by their keys."""
    selected: list[exp.Expr] = [exp.convert(1).as_("one")]
    wanted = {ROWS: count()}
    for place, column in enumerate(layout.columns):
        selected.append(value_of(column, table.column(column.name)).as_(f"c{place}"))
        for series in series_of(column):
            wanted[series.key] = aggregate(series, column, _named(f"c{place}"))
    keys = {key: [key] for key in layout.keys} or ({"": layout.row_key} if layout.row_key else {})
    for place, (key, names) in enumerate(keys.items()):
        selected.append(_copy_number(table, layout, names).as_(f"k{place}"))
        wanted[Series("repeats", key).key] = count_where(_named(f"k{place}") > 1)
    return selected, wanted


def _copy_number(table: Table, layout: Layout, key: list[str]) -> exp.Expr:
    """Numbers the rows that share a key, so that a repeat counts on the day that it came."""
    parts = [
        # BigQuery cannot partition by a float.
        exp.cast(table.column(name), "text")
        if family_of(table.types[name]) == "number"
        else table.column(name)
        for name in key
    ]
    oldest_first = table.column(layout.time.name) if layout.time else parts[0].copy()
    order = exp.Order(expressions=[exp.Ordered(this=oldest_first)])
    number = exp.Window(this=exp.RowNumber(), partition_by=parts, order=order)
    if not layout.keys:
        return number
    return exp.case().when(table.column(key[0]).is_(exp.null()).not_(), number)


def _dating(moment: exp.Expr, time: TimeColumn) -> list[exp.Expr]:
    day = times.day_of(moment, time.family)
    is_older = exp.case().when(day < time.first_day.isoformat(), exp.convert(1))
    return [
        exp.case().when(times.within(day, time.first_day, last_day()), day).as_("period"),
        is_older.as_("is_older"),
        exp.case().when(times.within(day, times.EARLIEST, last_day()), moment).as_("moment"),
    ]


def _stats(keys: list[str], values: Sequence[Any]) -> Stats:
    stats = dict(zip(keys, values, strict=True))
    for key in stats.keys() & {FIRST, LAST}:
        at = times.as_datetime(stats[key])
        stats[key] = at and int(at.timestamp())
    return {key: float(value) for key, value in stats.items() if value}


def _rounded(periods: Periods) -> Periods:
    return {
        period: {key: float(f"{value:.{SIGNIFICANT_DIGITS}g}") for key, value in stats.items()}
        for period, stats in sorted(periods.items())
        if stats
    }
