"""Charts of what monitors have measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from checks.models import CheckRun
from checks.monitors import history
from checks.monitors.anomalies import Anomaly, Point
from checks.monitors.models import Monitor
from checks.monitors.selectors import anomalies_of, is_monitor
from checks.monitors.sentences import chart_of, unit_of
from checks.monitors.series import Series, all_series
from checks.monitors.times import DAY
from checks.selectors import freeze, runs_of
from core.periods import midnight
from core.text import number
from receipts.proof.case_history import CaseHistory
from receipts.proof.events import SignalReceived
from spellbook.pages.charts import Chart, draw_chart

MAX_FAULTS, MAX_TABLES, MAX_USUAL = 2, 4, 6


@dataclass(frozen=True)
class Comparison:
    title: str
    bars: list[tuple[str, datetime, str, int]]
    """Each one's label, scan, value and width in percent."""


def _title(asset: str, column: str, segment: str, unit: str) -> str:
    subject = f"{asset}.{column}" if column else asset
    return f"{subject}{f' “{segment}”' if segment else ''}: {unit}"


def anomaly_charts(asset: str, anomalies: Sequence[Anomaly]) -> list[Chart]:
    drawable = [each for each in anomalies if len(each.points) > 1][:MAX_FAULTS]
    return [
        draw_chart(
            f"{_title(asset, a.column, a.became or a.segment, a.unit)} by day",
            a.points,
            is_daily=True,
        )
        for a in drawable
    ]


def incident_charts(case_history: CaseHistory, first_table: str) -> list[Chart]:
    """From the runs that raised the alarm, so they stay as they were once the data is fixed."""
    signals = [each.event for each in case_history.signals() if is_monitor(each.event.definition)]
    for signal in sorted(signals, key=lambda each: each.symptom.asset != first_table)[:MAX_TABLES]:
        run = _raised(signal)
        # A table downstream only repeats it, but may have days where the first has none.
        if run and (charts := anomaly_charts(signal.symptom.asset, _with_arrivals(run))):
            return charts
    return []


def comparison_of(case_history: CaseHistory, first_table: str) -> Comparison | None:
    """For a first table with no days to draw: its first anomaly, before and after."""
    for signal in (each.event for each in case_history.signals()):
        symptom = signal.symptom
        if symptom.asset == first_table and symptom.evidence and symptom.last_passed_at:
            found = _raised(signal)
            lead = anomalies_of(found)[0] if found else None
            if lead and lead.is_restated and len(lead.points) < 2:
                values = (lead.expected or 0, lead.observed or 0)
                top = max(map(abs, values)) or 1
                rows = zip(
                    ("Before", "After"),
                    (symptom.last_passed_at, symptom.failed_at),
                    values,
                    strict=True,
                )
                bars = [
                    (name, at, number(round(v, 2)), round(100 * abs(v) / top))
                    for name, at, v in rows
                ]
                return Comparison(_title(first_table, lead.column, lead.segment, lead.unit), bars)
    return None


def _raised(signal: SignalReceived) -> CheckRun | None:
    runs = runs_of(signal.definition).filter(started_at=signal.measurement.started_at)
    return runs.filter(status=CheckRun.Status.FAILED).first()


def _with_arrivals(run: CheckRun) -> list[Anomaly]:
    """A late table has no chart of its own, so it gets one of its rows, up to that day."""
    anomalies = anomalies_of(run)
    late = next((each for each in anomalies if each.measure == "freshness"), None)
    if not (late and late.since and late.until and (known := history.load(run.definition))):
        return anomalies
    had = chart_of(Series("rows"), known.latest, {}, [])
    days = range(1, (late.until - late.since).days + 1)
    points = [point for point in had if point.at.date() <= late.since]
    points += [Point(at=midnight(late.since + n * DAY), value=0, is_anomalous=True) for n in days]
    drawn = late.model_copy(update={"points": points, "unit": "rows"})
    return (
        [drawn if each is late else each for each in anomalies] if late.time_column else anomalies
    )


def usual_charts(monitor: Monitor, besides: Sequence[Anomaly]) -> list[Chart]:
    """Its volume, the level of its numbers, and the null rates that are not always zero."""
    if (known := history.load(freeze(monitor.listed_check))) is None:
        return []
    drawn = {(each.column, each.measure) for each in besides[:MAX_FAULTS] if each.points}

    def is_telling(series: Series) -> bool:
        has_values = any(series.total(stats) for stats in known.latest.values())
        is_new = (series.column, series.measure) not in drawn
        return series.stat in ("rows", "logs", "nulls") and has_values and is_new

    name, charts = monitor.listed_check.asset.name, []
    for series in list(filter(is_telling, all_series(known.layout)))[:MAX_USUAL]:
        if len(points := chart_of(series, known.latest, {}, [])) > 1:
            title = _title(name, series.column, "", unit_of(series)) + " by day"
            charts.append(draw_chart(title, points, is_daily=True))
    return charts
