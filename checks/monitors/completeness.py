"""Which of a table's latest days are over, and how many of their rows may still be on the way."""

from datetime import date, datetime, timedelta
from itertools import pairwise
from statistics import median

from checks.baselines.calendars import is_holiday
from checks.monitors.history import History
from checks.monitors.series import LAST, ROWS, Periods, days_of
from checks.monitors.times import DAY
from core.periods import midnight

LATE_DAYS = 3
"""Rows are taken to arrive up to this late, until a table shows otherwise."""
MAX_LATE_DAYS = 14
MIN_FILLS, MAX_FILLS = 3, 21
_UNLEARNED_FILLS = (0.75, 0.75, 0.9)


def open_days(periods: Periods, now: datetime, changed_at: datetime) -> set[str]:
    """Those that the clock or their own rows show to be unfinished."""
    days = days_of(periods)
    if not days:
        return set()
    if length := _period_length(days):
        # Rows that stand for a week or a month are added to until it is over.
        begun_since = now.date() - length - LATE_DAYS * DAY
        return {day for day in days if day > begun_since.isoformat()}
    unfinished = {day for day in days if day >= now.date().isoformat()}
    ends = [_time_of_last_row(day, periods) for day in days[-29:]]
    usual_end = median(ends[:-1] or ends)
    if usual_end:
        is_cut_short = ends[-1] < usual_end - 2 * 3600
    else:
        # Dates have no time of day. But rows that were loaded before a day ended are a part of it.
        is_cut_short = changed_at.date().isoformat() <= days[-1]
    return unfinished | ({days[-1]} if is_cut_short else set())


def _period_length(days: list[str]) -> timedelta | None:
    """None unless the days are the starts, or ends, of weeks or longer periods."""
    dates = [date.fromisoformat(day) for day in days[-8:]]
    gaps = [two - one for one, two in pairwise(dates)]
    is_weekly = len({each.weekday() for each in dates}) == 1
    is_monthly = all(1 in (each.day, (each + DAY).day) for each in dates)
    return min(gaps) + is_monthly * 3 * DAY if gaps and (is_weekly or is_monthly) else None


def _time_of_last_row(day: str, periods: Periods) -> float:
    return max(0, periods[day].get(LAST, 0) - midnight(date.fromisoformat(day)).timestamp())


def least_fill(day: str, newest: str, history: History, now: datetime) -> float:
    """The smallest share of its rows that a healthy day may have by now."""
    time = history.layout.time
    if time and time.is_load_time and day < newest:
        return 1  # Rows that come late are dated by when they came.
    age = (date.fromisoformat(newest) - date.fromisoformat(day)).days
    seen = history.fills.get(age, [])
    if age >= LATE_DAYS or len(seen) >= MIN_FILLS:
        return min([1, *seen])
    is_date = time is not None and time.family == "date"
    # A date has no zone. At midnight in UTC, a third of it is still to come in California.
    hours_over = (now - midnight(date.fromisoformat(day) + DAY)) / timedelta(hours=1)
    elapsed = min(1, max(0.6, 0.6 + hours_over / 20)) if is_date else 1
    return min([_UNLEARNED_FILLS[age] * elapsed, *seen])


def latest_rows(periods: Periods) -> dict[str, float]:
    return {day: periods[day][ROWS] for day in days_of(periods)[-MAX_LATE_DAYS:]}


def learn_fills(history: History, periods: Periods) -> dict[int, list[float]]:
    """Call it when a new day has arrived, which gave those before it a chance to fill."""
    fills, then = dict(history.fills), history.rows_on_arrival or latest_rows(history.periods)
    newest, growth = date.fromisoformat(max(then)), 1.0
    # From the oldest, since a young day also lacks what days gain when they are older.
    for age in reversed(range(MAX_LATE_DAYS)):
        day = (newest - age * DAY).isoformat()
        if day in then and day in periods:
            growth *= min(1, then[day] / periods[day][ROWS])
            if growth < 1 or age in fills or age < LATE_DAYS:
                fills[age] = [*fills.get(age, []), round(growth, 3)][-MAX_FILLS:]
    return fills


def is_near_holiday(day: date) -> bool:
    is_year_end = (day.month, day.day) >= (12, 22)
    return is_year_end or any(is_holiday(day + timedelta(days=n)) for n in (-1, 0, 1))
