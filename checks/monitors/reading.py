"""Reading no more of a table than its monitors need."""

from dataclasses import dataclass
from datetime import date, timedelta

from django.utils import timezone

from checks.monitors.completeness import LATE_DAYS
from checks.monitors.context import Context
from checks.monitors.discovery import discover
from checks.monitors.history import History
from checks.monitors.layout import Layout
from checks.monitors.observation import DayRange, is_within, last_day, observe
from checks.monitors.series import ROWS, Periods, days_of
from checks.monitors.times import DAY
from checks.tables import Table
from connectors.warehouses.metadata import TableMetadata

MAX_ROWS_READ_EACH_TIME = 50_000
AUDITED_DAYS = 4
"""Each scan of a larger table also reads this many older days, in turn."""
TRUST_METADATA_FOR = timedelta(days=1)
LAYOUT_LASTS = timedelta(days=14)


@dataclass(frozen=True)
class Reading:
    history: History
    """What to judge it against."""
    periods: Periods


def first_reading(table: Table, context: Context) -> Reading:
    metadata = table.metadata()
    layout = discover(table, context, metadata)
    periods, now = observe(table, layout), timezone.now()
    history = History(
        layout=layout,
        periods=periods,
        changed_at=now,
        read_at=now,
        first_scan_at=now,
        metadata=metadata,
    )
    return Reading(history, periods)


def read(
    table: Table,
    history: History,
    context: Context,
    *,
    trusts_metadata: bool = False,
    is_whole: bool = False,
) -> Reading:
    """`is_whole` reads every day, as a verification must."""
    history = history.without(_barred(history.layout, context))
    layout = history.layout.surviving(table.types)
    if layout.time != history.layout.time:
        return Reading(history, history.latest)  # Without its days, only the schema can be judged.
    metadata, now = table.metadata(), timezone.now()
    is_unchanged = metadata is not None and metadata == history.metadata
    if trusts_metadata and is_unchanged and now - history.read_at < TRUST_METADATA_FOR:
        return Reading(history, history.latest)
    periods = None
    if not is_whole and not _may_be_restated(history, metadata, context):
        periods = _read_new_rows(table, layout, history, metadata)
    if periods is None:
        periods = observe(table, layout)
    return Reading(history.model_copy(update={"metadata": metadata, "read_at": now}), periods)


def _barred(layout: Layout, context: Context) -> set[str]:
    """Columns that have been ignored, or marked as personal, since the layout was found."""
    privacy, time = context.privacy, layout.time_name
    return {
        each.name
        for each in layout.columns
        if context.tuning.ignores(each.name)
        or (each.labels and not privacy.allows_labels(each.name))
        or ((each.is_summed or each.name == time) and privacy.is_personal(each.name))
    }


def _may_be_restated(history: History, metadata: TableMetadata | None, context: Context) -> bool:
    if history.failure:
        return True
    if metadata and history.metadata:
        return metadata.rewrites != history.metadata.rewrites
    restated_at = context.inputs and context.inputs.restated_at
    return bool(restated_at and restated_at > history.read_at)


def _read_new_rows(
    table: Table, layout: Layout, history: History, metadata: TableMetadata | None
) -> Periods | None:
    """None if the whole table should be read: it is small, or its past has changed."""
    days = days_of(history.periods)
    if not layout.time or not days or layout.rows <= MAX_ROWS_READ_EACH_TIME:
        return None
    start = date.fromisoformat(days[-1]) - LATE_DAYS * DAY
    ranges = [(max(start, layout.time.first_day), last_day()), *_audited(history, days, start)]
    kept = {p: stats for p, stats in history.periods.items() if not is_within(p, ranges)}
    periods = kept | observe(table, layout, ranges)
    past = [day for day in days_of({*days, *periods}) if day <= start.isoformat()]
    if any(periods.get(day) != history.periods.get(day) for day in past):
        return None
    before, now = (each.rows if each else None for each in (history.metadata, metadata))
    if (
        before is not None
        and now is not None
        and now - before != _rows(periods) - _rows(history.periods)
    ):
        return None
    return periods


def _audited(history: History, days: list[str], before: date) -> list[DayRange]:
    older = [day for day in map(date.fromisoformat, days) if day < before]
    turns = [older[max(0, end - AUDITED_DAYS) : end] for end in range(len(older), 0, -AUDITED_DAYS)]
    return [(its[0], its[-1]) for its in turns[history.scans % max(1, len(turns)) :][:1]]


def _rows(periods: Periods) -> float:
    return sum(stats.get(ROWS, 0) for stats in periods.values())


def renewed(table: Table, history: History, context: Context) -> History:
    """For a healthy table: with a new layout, if it has outgrown the old one."""
    layout = history.layout
    has_grown = layout.rows <= MAX_ROWS_READ_EACH_TIME and _rows(history.periods) > 2 * layout.rows
    is_old = timezone.now() - layout.found_at > LAYOUT_LASTS
    if not (history.is_outdated or has_grown or is_old or table.types != layout.types):
        return history
    fresh = first_reading(table, context).history
    if fresh.layout.time_name != layout.time_name:
        return fresh
    names = ("layout", "periods", "metadata", "read_at", "is_outdated")
    return history.model_copy(update={name: getattr(fresh, name) for name in names})
