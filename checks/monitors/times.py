"""SQL for a time column, whether it holds dates, timestamps, ISO text or Unix times."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from sqlglot import exp

from checks.kinds.base import as_time
from checks.monitors.layout import Family
from core.periods import midnight

DAY = timedelta(days=1)
EARLIEST = date(1971, 1, 1)  # Before it are the placeholders for "no date", and zero in Unix time.


def moment(column: exp.Column, family: Family) -> exp.Expr:
    """It can be compared with an ISO day in a string, which lets an index or a partition serve."""
    return as_time(column) if family in ("integer", "number") else column.copy()


def day_of(value: exp.Expr, family: Family) -> exp.Expr:
    if family == "text":
        return exp.Substring(this=value.copy(), start=exp.convert(1), length=exp.convert(10))
    return value.copy() if family == "date" else exp.cast(value, "date")


def within(value: exp.Expr, first: date, last: date) -> exp.Expr:
    return exp.and_(value >= first.isoformat(), value < (last + DAY).isoformat())


def as_datetime(value: object) -> datetime | None:
    """A time without a zone is read as UTC. None if it is no time."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    return midnight(value) if isinstance(value, date) else None
