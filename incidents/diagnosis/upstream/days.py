"""Finds the days on which a table departs from its own past."""

from collections.abc import Callable, Collection, Mapping
from datetime import date, timedelta
from statistics import median

from core.periods import midnight
from incidents.diagnosis.upstream.tables import Rows, Unmeasured
from receipts.proof.evidence import Period

DAY = timedelta(days=1)
MIN_USUAL_DAYS, MAX_USUAL_DAYS = 5, 56
# The table downstream has already shown a fault on these days, so less proof is needed than for
# an alarm.
DEVIATIONS = 3.5


def period_of(rows: Rows, days: Collection[date]) -> Period:
    start, end = (midnight(day) for day in (min(days), max(days) + DAY))
    return Period(column=rows.time_column, start=start, end=end)


def is_within(day: date, period: Period) -> bool:
    return period.start - DAY < midnight(day) < period.end


def suspect_days(days: Collection[date], rows: Rows, period: Period) -> list[date]:
    """This table's days that may hold the rows of a period of a table downstream."""
    if rows.time_column.lower() == period.column.lower():
        return [day for day in days if is_within(day, period)]
    # By another clock, such as the load time, they can be a day off or among the newest.
    wider = period.model_copy(update={"start": period.start - DAY, "end": period.end + DAY})
    return [day for day in days if is_within(day, wider) or day == max(days)]


def unusual_days(
    series: Mapping[date, float],
    suspects: Collection[date],
    departs: Callable[[float, float], bool],
) -> tuple[list[date], float]:
    """Those of `suspects` that stand out from the other days, and the usual value.

    `departs(value, usual)` says whether a difference is of the kind and size that is sought.
    """
    others = [value for day, value in series.items() if day not in suspects][-MAX_USUAL_DAYS:]
    if len(others) < MIN_USUAL_DAYS:
        raise Unmeasured("It has too few other days to compare with.")
    usual = median(others)
    noise = DEVIATIONS * 1.48 * median(abs(value - usual) for value in others)
    found = [
        day
        for day in suspects
        if day in series and departs(series[day], usual) and abs(series[day] - usual) > noise
    ]
    return found, usual
