"""An ordinary run of an incremental model keeps its wrong rows. This decides what replaces them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from sqlglot import exp

from catalog.models import Asset, ColumnEdge, Definition
from checks.kinds.base import count_where
from checks.tables import Table
from connectors.dbt.edits.incremental_filters import watermark
from connectors.errors import NoSuchTable, Refused
from connectors.sql_changes.execution import COPY_LIMIT
from core import graphs
from incidents.drafting.context import table_of
from incidents.drafting.fixes import Fix
from incidents.drafting.sql_steps import can_run_sql
from receipts.proof.evidence import Period

# A day in another time zone can begin this much earlier.
MARGIN = timedelta(days=1)
_IS_A_TIME = re.compile("date|timestamp", re.IGNORECASE)


@dataclass(frozen=True)
class PeriodRefresh:
    """Once its rows from that day on are deleted, the model's next run builds them again."""

    asset: Asset
    column: str
    since: date
    rows: int


def period_refresh(model: Definition, fix: Fix) -> PeriodRefresh | str:
    """Or else why it needs a full refresh, as a clause."""
    if model.asset in fix.edited and not fix.period:
        return "its own code was wrong, so any of its rows may be"
    if not fix.period:
        return "it is not known which of its rows were built from the fault"
    if not (column := watermark(model.code, model.adapter)):
        return "its incremental filter would not build a past period again"
    feeding = _origins(model.asset, column.lower()).get(fix.origin.pk, set())
    if len(feeding) != 1:
        return f"its {column} does not come from one column of {fix.origin}"
    if not can_run_sql(model.asset):
        return "Spellbook cannot delete the rows of one period from it"
    with table_of(fix.origin) as origin:
        first = _first_day(origin, min(feeding), fix.period)
    with table_of(model.asset) as table:
        if first is None or not _IS_A_TIME.match(table.column(column).meta["type"]):
            return f"its {column} is not a time"
        # Its column may be cut to the week or month, so the row before is wrong too.
        day = _day(table.column(column))
        before = exp.select(exp.Max(this=day)).from_(table.sql).where(day <= _date(first - MARGIN))
        [since] = table.reader.aggregates(before)
        since = since or first - MARGIN
        [rows] = table.aggregates(count_where(day >= _date(since)))
        if rows > COPY_LIMIT // 2:
            return "the period has more rows than one statement may delete"
        return PeriodRefresh(model.asset, table.column(column).name, since, rows)


def _first_day(table: Table, column: str, period: Period) -> date | None:
    """The earliest value of `column` that a wrong or missing row can have."""
    if not _IS_A_TIME.match(table.column(column).meta["type"]):
        return None
    day = _day(table.column(period.column))
    within = day.between(_date(period.start.date()), _date(period.end.date()))
    earliest = exp.select(exp.Min(this=_day(table.column(column)))).from_(table.sql).where(within)
    [first] = table.reader.aggregates(earliest)
    starts: list[date] = [period.start.date(), *filter(None, [first])]
    return min(starts)


def require_no_lost_history(model: Definition) -> None:
    """Raise Refused if its sources no longer reach back as far as it does."""
    if re.search(r"full_refresh\s*=\s*false", model.code, re.IGNORECASE):
        raise Refused(f"{model.asset} needs a full refresh, which its configuration forbids.")
    try:
        with table_of(model.asset) as table:
            for column in [name for name, kind in table.types.items() if _IS_A_TIME.match(kind)]:
                _compare_reach(model.asset, table, column)
    except NoSuchTable:
        return


def _compare_reach(asset: Asset, table: Table, column: str) -> None:
    origins = _origins(asset, column.lower())
    firsts: list[date | None] = []
    for source in Asset.objects.filter(pk__in=origins, incoming=None, connection__isnull=False):
        with table_of(source) as read:
            times = [
                read.column(name)
                for name, kind in read.types.items()
                if name.lower() in origins[source.pk] and _IS_A_TIME.match(kind)
            ]
            firsts += (
                read.aggregates(*(exp.Min(this=_day(each)) for each in times)) if times else []
            )
    if first := min(filter(None, firsts), default=None):
        day = _day(table.column(column))
        days = exp.Count(this=exp.Distinct(expressions=[day]))
        [older] = table.reader.aggregates(
            exp.select(days).from_(table.sql).where(day < _date(first))
        )
        if older > 1:  # One may be the start of a week or month.
            raise Refused(
                f"{asset} needs a full refresh, which would lose its rows from before {first}: "
                "its sources no longer have them."
            )


def _origins(asset: Asset, column: str) -> dict[int, set[str]]:
    """The columns whose values it is made from, by asset. Filters and joins do not count."""

    def sources(made: tuple[int, str]) -> Iterable[tuple[int, str]]:
        edges = ColumnEdge.objects.filter(downstream=made[0], downstream_column=made[1])
        return edges.exclude(upstream=made[0]).values_list("upstream", "upstream_column")

    found: dict[int, set[str]] = {}
    for pk, name in graphs.reachable([(asset.pk, column)], sources):
        found.setdefault(pk, set()).add(name)
    return found


def _day(column: exp.Expr) -> exp.Expr:
    return exp.cast(column, "date")


def _date(day: date) -> exp.Expr:
    return exp.cast(exp.Literal.string(day.isoformat()), "date")
