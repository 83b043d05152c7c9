"""Lays out a metric's chart: its value, the band it was expected in, and its incidents."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from approvals.models import Case
from checks.models import MetricPoint
from checks.monitors.anomalies import Point
from checks.verdicts.series_history import series_of
from core.text import number
from integrations.alerts.selectors import alerts_of, history_of
from receipts.proof.case_history import CaseHistory
from receipts.proof.records import CheckDefinition

DAY, SPAN = timedelta(days=1), timedelta(days=7)
MAX_POINTS, MAX_SEGMENTS = 700, 3
WIDTH, HEIGHT = 1000, 100  # Stretched to fit. The labels are HTML, so they stay legible.


@dataclass(frozen=True)
class Chart:
    title: str
    line: str
    band: str
    outside: str
    incidents: list[tuple[Case, str, str]]
    """Each with where its stretch starts, and its width."""
    top: str
    bottom: str
    start: datetime
    end: datetime
    is_daily: bool
    before: str
    """The line as an earlier scan had it, where past values have changed since."""


def charts_for(definitions: list[CheckDefinition], until: datetime | None = None) -> list[Chart]:
    """Of a segmented check, the segments most lately out of band."""
    charts = []
    for definition in definitions:
        name = definition.name
        stored = MetricPoint.objects.filter(
            series=series_of(definition), at__lte=until or timezone.now() + SPAN
        )
        newest = stored.order_by("-at").values_list("at", flat=True).first()
        if newest is None:
            continue
        recent = stored.filter(at__gte=newest - SPAN)
        telling = recent.order_by("-is_anomalous", "-at", "-value").values_list(
            "segment", flat=True
        )
        incidents = list(
            Case.objects.filter(proof__name=name, proof__is_signal=True).order_by("-pk")[:20]
        )
        for segment in list(dict.fromkeys(telling[:50]))[:MAX_SEGMENTS]:
            points = list(recent.filter(segment=segment).order_by("-at")[:MAX_POINTS])[::-1]
            if len(points) > 1:
                charts.append(draw_chart(f"{name} {segment}".strip(), points, incidents))
    return charts


def alert_charts(incident: Case, history: CaseHistory) -> list[Chart]:
    """The history of the segments whose alerts raised it, as their sender measured it."""
    signals = (logged.event for logged in history.signals())
    names = [
        s.definition.name for s in signals if s.measurement.is_relayed or not s.definition.sources
    ]
    charts = []
    for alert in (
        alerts_of(names).filter(connection__config__has_key="url")[:MAX_SEGMENTS] if names else []
    ):
        stored = history_of([alert]).filter(at__lte=incident.ended_at or timezone.now())
        if len(points := list(stored[:MAX_POINTS])[::-1]) > 1:
            charts.append(draw_chart(alert.label, points, [incident]))
    return charts


def draw_chart(
    title: str,
    points: Sequence[MetricPoint | Point],
    incidents: Sequence[Case] = (),
    *,
    is_daily: bool = False,
) -> Chart:
    start, end = points[0].at, points[-1].at
    heights = [v for p in points for v in (p.value, p.low, p.high) if v is not None]
    # From zero, or the ordinary ripple of a healthy table would fill the chart.
    low, high = min(heights + [0] * is_daily), max(heights + [0] * is_daily)

    def x(at: datetime) -> float:
        return min(max((at - start) / (end - start), 0), 1) * WIDTH

    def y(value: float) -> float:
        return HEIGHT * (0.95 - 0.9 * (value - low) / (high - low)) if high > low else HEIGHT / 2

    judged = [p for p in points if p.low is not None or p.high is not None]
    is_restated = is_daily and all(p.low == p.high for p in judged)
    # Half a day each way, so that the band of a single day shows.
    sides = (-DAY / 2, DAY / 2) if is_daily else (timedelta(0),)
    spans = [] if is_restated else [(x(p.at + side), p) for p in judged for side in sides]
    edge = [(across, 0 if p.high is None else y(p.high)) for across, p in spans]
    edge += [(across, HEIGHT if p.low is None else y(p.low)) for across, p in reversed(spans)]
    stretches = [
        (each, min(x(each.opened_at), WIDTH - 8), x(each.ended_at or end))
        for each in incidents
        if (each.ended_at or end) >= start
    ]
    return Chart(
        title=title,
        line=" ".join(f"{x(p.at):.1f},{y(p.value):.1f}" for p in points),
        band=" ".join(f"{across:.1f},{down:.1f}" for across, down in edge),
        outside="".join(f"M{x(p.at):.1f} {y(p.value):.1f}h0" for p in points if p.is_anomalous),
        incidents=[
            (each, f"{left:.1f}", f"{max(right - left, 8):.1f}") for each, left, right in stretches
        ],
        top=number(float(f"{high:.4g}")),
        bottom=number(float(f"{low:.4g}")),
        start=start,
        end=end,
        is_daily=is_daily,
        before=" ".join(f"{x(p.at):.1f},{y(p.low or 0):.1f}" for p in judged if is_restated),
    )
