"""Judges a series' readings against its bounds or its baseline, and keeps them as points."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.utils import timezone

from core.text import counted, number
from incidents import baselines
from incidents.checks.kinds.base import Readings, Verdict, no_data
from incidents.checks.kinds.series import Series
from incidents.models import Check, Incident, MetricPoint, ProofCheck

# A segment that has been empty for this long without alarm is forgotten.
SEGMENT_LASTS = timedelta(days=14)
MOST_NAMED = 3


class History:
    def __init__(self, name: str, spec: Series, since: datetime) -> None:
        """Ready to judge readings taken at `since` or later, in order."""
        self._name, self._spec = name, spec
        self._points: dict[str, list[baselines.Point]] = defaultdict(list)
        self._last_alive: dict[str, datetime] = {}
        self.new_points: list[MetricPoint] = []
        reach = SEGMENT_LASTS if spec.has_bounds else max(baselines.HISTORY, SEGMENT_LASTS)
        stored = MetricPoint.objects.filter(name=name, at__gte=since - reach, at__lt=since)
        for segment, *point in stored.order_by("at").values_list(
            "segment", "at", "value", "is_trusted"
        ):
            self._remember(segment, baselines.Point(*point))  # type: ignore[arg-type]
        in_incident = ProofCheck.objects.filter(name=name, incident__status=Incident.Status.OPEN)
        self._is_frozen = in_incident.exists()
        # Muting is how people say that the new level is the normal one.
        self._is_muted = Check.objects.filter(name=name, muted_until__gt=timezone.now()).exists()

    def _remember(self, segment: str, point: baselines.Point) -> None:
        self._points[segment].append(point)
        if point.value or not point.is_trusted:
            self._last_alive[segment] = point.at

    def judge(self, at: datetime, readings: Readings) -> tuple[Verdict, list[str]]:
        """Return the verdict, and the segments that have vanished."""
        alive = [
            name for name, last in self._last_alive.items() if name and at - last < SEGMENT_LASTS
        ]
        expected = dict.fromkeys(alive if self._spec.segment_by else [], 0.0)
        points = [
            self._point(name, at, value) for name, value in (expected | readings.values).items()
        ]
        self.new_points += points
        outside = [point for point in points if point.is_anomalous]
        return self._verdict(points, outside), [
            p.segment for p in outside if p.segment and not p.value
        ]

    def _point(self, segment: str, at: datetime, value: float) -> MetricPoint:
        point, spec = MetricPoint(name=self._name, segment=segment, at=at, value=value), self._spec
        if spec.has_bounds:
            point.low, point.high, point.is_anomalous = spec.min, spec.max, not spec.within(value)
        elif band := baselines.judge(self._points[segment], baselines.Point(at, value)):
            point.low, point.high, point.is_anomalous = band.low, band.high, band.is_anomalous
        point.is_trusted = not self._is_frozen and (self._is_muted or not point.is_anomalous)
        self._remember(segment, baselines.Point(at, value, point.is_trusted))
        return point

    def _verdict(self, points: list[MetricPoint], outside: list[MetricPoint]) -> Verdict:
        if not points:
            return no_data("The query returned no value.")
        is_segmented = bool(self._spec.segment_by)
        if outside:
            said = [self._say(point) for point in outside[:MOST_NAMED]]
            if len(outside) > MOST_NAMED:
                said.append(f"So are {len(outside) - MOST_NAMED} more segments.")
            return Verdict("failed", outside[0].value, " ".join(said))
        learning = sum(point.low is None and point.high is None for point in points)
        value = None if is_segmented else points[0].value
        if learning == len(points):
            needs = (
                f"Too little history to judge yet: a baseline needs {baselines.history_needed()}."
            )
            return Verdict("learning", value, needs)
        if not is_segmented:
            return Verdict("passed", value, self._say(points[0]))
        new = f" {learning} more have too little history to judge." if learning else ""
        return Verdict(
            "passed", None, f"{counted(len(points) - learning, 'segment')} as expected.{new}"
        )

    def _say(self, point: MetricPoint) -> str:
        if self._spec.has_bounds:
            expected = self._spec.bounds()
        else:
            expected = f"{_rough(point.low)} to {_rough(point.high)}"
        subject = f"{point.segment} is" if point.segment else "Measured"
        return f"{subject} {number(point.value)}; expected {expected}."


def _rough(bound: float | None) -> str:
    return number(float(f"{bound or 0:.4g}"))
