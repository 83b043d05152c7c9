"""Choosing the column that dates a table's rows, from hints and names, checked against the data."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from django.utils import timezone
from sqlglot import exp

from checks.kinds.base import count, count_distinct
from checks.monitors import times
from checks.monitors.context import Context
from checks.monitors.layout import Family, TimeColumn, family_of, is_edit_time, is_load_time
from checks.tables import Table
from core.sensitive import words_of

MAX_CANDIDATES = 6
HISTORY_DAYS, MIN_HISTORY_DAYS, MAX_HISTORY_ROWS = 100, 28, 2_000_000
"""How many days with rows are kept apart. Fewer are, if they would hold too many rows."""
_TIME_NAME = re.compile(r"_(at|on|date|day|dt|ds|time|timestamp|ts|datetime)_$")
_CREATION = re.compile(r"_(created?|creation|event|occurred|order(ed)?|first|start(ed)?)_")
_AFTERWARDS = re.compile(
    r"_(end(ed)?|due|expir\w+|closed|deleted|shipped|delivered|cancel+ed|completed|resolved)_"
)


@dataclass(frozen=True)
class _Candidate:
    name: str
    family: Family
    share: float
    """Of the rows, those that it dates no later than tomorrow."""
    days: int
    first: date
    last: date


def find_time_column(
    table: Table, context: Context, *, needs_filter: bool = False, is_huge: bool = False
) -> tuple[TimeColumn | None, int]:
    """Also return the table's number of rows, which the same query counts."""
    hints = [context.tuning.time_column or "", context.loaded_at, context.partition]
    hints = [hint.lower() for hint in [context.partition if needs_filter else hints[0], *hints[1:]]]
    names = [name for name in table.types if _may_be_time(name, table, hints, context)]
    names = sorted(names, key=lambda name: _rank(name, hints))[:MAX_CANDIDATES]
    if hints[0] in map(str.lower, names):
        names = names[:1]
    rows, candidates = 0, list[_Candidate]()
    if names and is_huge:  # Its latest days will do, and an index or partitions can find those.
        since = timezone.now().date() - timedelta(days=MIN_HISTORY_DAYS)
        rows, candidates = _measure(table, names[:1], since)
    if not any(each.days >= 14 for each in candidates):
        rows, candidates = _measure(table, names, times.EARLIEST if needs_filter else None)
    most_days = max((each.days for each in candidates), default=0)
    suitable = [
        each
        for each in candidates
        # A load time that every reload overwrites has few days, and dates nothing.
        if each.name.lower() == hints[0]
        or (each.share >= 0.5 and each.days >= max(_least_days(each), min(14, most_days / 2)))
    ]
    if not suitable:
        return None, rows
    best = min(suitable, key=lambda each: (each.share < 0.9, _rank(each.name, hints)))
    spacing = ((best.last - best.first).days + 1) / best.days
    affordable = max(MIN_HISTORY_DAYS, MAX_HISTORY_ROWS * best.days / rows)
    reach = min(min(HISTORY_DAYS, affordable) * min(spacing, 31), (best.last - times.EARLIEST).days)
    chosen = TimeColumn(
        name=best.name,
        family=best.family,
        is_load_time=best.name.lower() == hints[1] or is_load_time(best.name),
        first_day=best.last - timedelta(days=round(reach)),
    )
    return chosen, rows


def _least_days(candidate: _Candidate) -> int:
    """The times of a single load can span midnight."""
    return 2 if candidate.family == "date" else 3


def _may_be_time(name: str, table: Table, hints: list[str], context: Context) -> bool:
    family = family_of(table.types[name])
    is_named = name.lower() in hints or bool(_TIME_NAME.search(words_of(name)))
    is_plain = not re.search(r"[._]", table.types[name])  # An enum cannot be compared with a day.
    is_coded = is_named and is_plain and family in ("text", "integer")
    is_time = family in ("date", "timestamp") or is_coded
    return is_time and not context.privacy.is_personal(name) and not context.tuning.ignores(name)


def _rank(name: str, hints: list[str]) -> tuple[int, ...]:
    words, hint = words_of(name), [*hints, name.lower()].index(name.lower())
    is_later = bool(_AFTERWARDS.search(words))
    return (
        hint > 0,
        is_edit_time(name),
        hint,
        is_later,
        is_load_time(name),
        not _CREATION.search(words),
    )


def _measure(table: Table, names: list[str], since: date | None) -> tuple[int, list[_Candidate]]:
    tomorrow, wanted = timezone.now().date() + times.DAY, []
    families = [family_of(table.types[name]) for name in names]
    for name, family in zip(names, families, strict=True):
        moment = times.moment(table.column(name), family)
        # Small numbers, such as durations, would read as the 1970s.
        earliest = date(2000, 1, 1) if family == "integer" else times.EARLIEST
        is_dated = times.within(moment, max(earliest, since or earliest), tomorrow)
        day = exp.case().when(is_dated, times.day_of(moment, family))
        days = count_distinct(day)
        wanted += [count(day.copy()), days, exp.Min(this=day.copy()), exp.Max(this=day)]
    query = exp.select(count(), *wanted).from_(table.sql)
    rows, *values = table.reader.aggregates(query.where(is_dated) if names and since else query)
    candidates = []
    for place, (name, family) in enumerate(zip(names, families, strict=True)):
        dated, distinct, *ends = values[4 * place : 4 * place + 4]
        first, last = map(times.as_datetime, ends)
        if first and last and str(ends[0]).startswith(f"{first:%F}"):  # Other text sorts otherwise.
            share = dated / rows
            candidates.append(_Candidate(name, family, share, distinct, first.date(), last.date()))
    return rows, candidates
