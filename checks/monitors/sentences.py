"""Turning outliers and restatements into anomalies that a person can read."""

from collections.abc import Sequence
from datetime import date
from math import exp

from checks.monitors.anomalies import Anomaly, Point
from checks.monitors.layout import Layout
from checks.monitors.outliers import Outlier, calendar_of, natural
from checks.monitors.restatements import Restatement
from checks.monitors.series import Periods, Series, Stat, Stats, added
from core.periods import midnight
from core.text import counted, number

CHART_DAYS = 45
# What is true of a share of the rows, and its unit on a chart.
_SHARES: dict[Stat, tuple[str, str]] = {
    "nulls": ("is null", "% null"),
    "masked": ("looks masked", "% masked"),
    "blank": ("is blank", "% blank"),
    "unlabelled": ("has an unfamiliar value", "% unfamiliar"),
    "zeros": ("is zero", "% zero"),
    "negatives": ("is negative", "% negative"),
    "uniform": ("has one and the same value", "% with one value"),
    "outsized": ("is several times its largest earlier value", "% far too large"),
    "odd_format": ("has an unusual format", "% in another format"),
    "repeats": ("repeats an earlier value", "% repeated"),
}
_UNITS: dict[Stat, str] = {
    "rows": "rows",
    "label": "% of rows",
    "logs": "typical value",
    "sum": "total",
    "length": "characters",
}


def unit_of(series: Series) -> str:
    return _UNITS.get(series.stat) or _SHARES[series.stat][1]


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.1 <= share <= 0.99 else f"{number(round(100 * share, 2))}%"


def _rough(value: float) -> str:
    return number(round(value) if abs(value) >= 100 else float(f"{value:.3g}"))


def _ratio(now: float, was: float) -> str:
    if now * was <= 0:
        return ""
    if (ratio := now / was) >= 1.95:
        return f" ({_rough(float(f'{ratio:.2g}'))} times as much)"
    return f" ({_percent(abs(ratio - 1))} {'more' if ratio > 1 else 'less'})"


def when(days: Sequence[str], newest: str) -> str:
    if not days:
        return ""
    if days[0] == days[-1]:
        return f" on {days[0]}"
    return f" since {days[0]}" if days[-1] >= newest else f" from {days[0]} to {days[-1]}"


def _shown(series: Series, stats: Stats) -> float:
    total, size = series.total(stats), series.size(stats)
    if series.stat in ("rows", "sum"):
        return total
    return natural(series, total, size) if size else 0


def _sentence(series: Series, now: float, was: float, stats: Stats, at: str, before: str) -> str:
    """`before` introduces the other value, such as "the usual is"."""
    column = series.column
    if series.stat == "rows":
        return f"It has {counted(now, 'row')}{at}; {before} {was:,.0f}{_ratio(now, was)}."
    if series.stat == "repeats":
        fault = f"with a repeated {column}" if column else "that another row equals"
        other = f"{_percent(was)} of rows" if was else "0"
        return f"It has {counted(series.total(stats), 'row')} {fault}{at}; {before} {other}."
    if series.is_share:
        state = f"is “{series.label}”" if series.label else _SHARES[series.stat][0]
        return f"{column} {state} in {_percent(now)} of rows{at}; {before} {_percent(was)}."
    verb = {"sum": "totals", "logs": "is typically", "length": "has an average length of"}
    comparison = f"{before} {_rough(was)}{_ratio(now, was)}"
    return f"{column} {verb[series.stat]} {_rough(now)}{at}; {comparison}."


def _anomaly(
    series: Series, layout: Layout, days: Sequence[str], now: float, was: float, **more: object
) -> Anomaly:
    factor = 100 if series.is_share else 1
    fields = {
        "measure": series.measure,
        "shape": "missing_segment" if series.label and now < was / 10 else series.shape,
        "column": series.column,
        "segment": series.label,
        "time_column": layout.time_name,
        "since": days[0] if days else None,
        "until": days[-1] if days else None,
        "observed": round(now * factor, 6),
        "expected": round(was * factor, 6),
        "unit": unit_of(series),
    }
    return Anomaly.model_validate(fields | more)


def chart_of(
    series: Series, periods: Periods, bands: dict[str, tuple[float, float]], wrong: Sequence[str]
) -> list[Point]:
    factor = 100 if series.is_share else 1
    days = [
        d for d in calendar_of(periods) if series.stat == "rows" or series.size(periods.get(d, {}))
    ]
    start = min(
        len(days) - CHART_DAYS, sum(day < wrong[0] for day in days) - 14 if wrong else len(days)
    )
    return [
        Point(
            at=midnight(date.fromisoformat(day)),
            value=round(factor * _shown(series, periods.get(day, {})), 6),
            low=round(factor * bands[day][0], 6) if day in bands else None,
            high=round(factor * bands[day][1], 6) if day in bands else None,
            is_anomalous=day in wrong,
        )
        for day in days[max(0, start) :]
    ]


def describe_outliers(found: Sequence[Outlier], layout: Layout, periods: Periods) -> Anomaly:
    """All are of one series, oldest first."""
    series, days = found[0].series, [each.day for each in found]
    stats = added(periods.get(day, {}) for day in days)
    expected = sum(each.expected for each in found) / (1 if series.stat == "rows" else len(found))
    observed, at = _shown(series, stats), when(days, calendar_of(periods)[-1])
    return _anomaly(
        series,
        layout,
        days,
        observed,
        expected,
        sentence=_sentence(series, observed, expected, stats, at, "the usual is"),
        points=chart_of(series, periods, {each.day: (each.low, each.high) for each in found}, days),
    )


def describe_restatement(
    found: Sequence[Restatement], layout: Layout, was: Periods, now: Periods, is_unexplained: bool
) -> Anomaly:
    """All are of one series. One for the whole past comes first, if it matters."""
    series, first = found[0].series, found[0]
    days = [each.day for each in found if each.day]
    is_local = bool(first.day or (first.changed_days and len(days) <= len(was) / 3))
    days = (days or first.changed_days) if is_local else []
    before, after = first.was, first.now
    if is_local:
        before, after = (added(each.get(day, {}) for day in days) for each in (was, now))
    observed, expected = _shown(series, after), _shown(series, before)
    if series.stat == "logs" and series.size(before):
        expected = exp(series.mean(before))
    calendar = calendar_of(was)
    at = when(days, "~") if is_local else f" up to {calendar[-1]}" if calendar else ""
    sentence = _sentence(series, observed, expected, after, at, "before, that was")
    wrong = days or [day for day in calendar if was.get(day) != now.get(day)]
    bands = {day: (_shown(series, was[day]),) * 2 for day in calendar if day in was}
    return _anomaly(
        series,
        layout,
        days,
        observed,
        expected,
        sentence=sentence + (" The tables that it reads did not change." if is_unexplained else ""),
        is_restated=True,
        inputs_unchanged=is_unexplained,
        points=chart_of(series, {day: {} for day in calendar} | now, bands, wrong),
    )
