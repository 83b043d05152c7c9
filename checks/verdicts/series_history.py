"""Judges a series' readings against its bounds or its baseline, and keeps them as points."""

import math
from collections import defaultdict
from datetime import datetime, timedelta
from typing import cast

from checks.baselines import detector
from checks.kinds import spec_of
from checks.kinds.base import (
    NOT_FINITE,
    Readings,
    Verdict,
    name_of_non_finite,
    no_data,
    nothing_there,
)
from checks.kinds.series import MAX_SEGMENTS, TOO_MANY, Series, Volume
from checks.models import Check, MetricPoint, ProofCheck
from checks.verdicts.accepted_levels import AcceptedLevel, LevelBaseline
from core.text import counted, number
from receipts.proof.encoding import digest
from receipts.proof.records import CheckDefinition

# A segment that has been empty for this long without alarm is forgotten.
SEGMENT_LASTS = timedelta(days=14)
MAX_NAMED = 3


def series_of(definition: CheckDefinition) -> str:
    """What is measured. Other bounds keep the points, and another query or table does not."""
    rule = {name: value for name, value in definition.rule.items() if name not in ("min", "max")}
    return digest([definition.name, [source.table for source in definition.sources], rule])


class SeriesHistory:
    def __init__(
        self, definition: CheckDefinition, since: datetime, accepted_by: datetime | None = None
    ) -> None:
        """Ready to judge readings taken at `since` or later, in order.

        A level counts if it was accepted by `accepted_by`, or else by `since`.
        """
        self._series, self._spec = series_of(definition), cast(Series, spec_of(definition.rule))
        self._last_alive: dict[str, datetime] = {}
        self.new_points: list[MetricPoint] = []
        watching = ProofCheck.objects.filter(name=definition.name, case__status="open")
        self._frozen_at = (
            watching.order_by("case").values_list("case__opened_at", flat=True).first()
        )
        self._baselines: dict[str, detector.Baseline] = defaultdict(
            lambda: detector.Baseline(frozen_at=self._frozen_at)
        )
        check = None if definition.is_own else Check.objects.get(name=definition.name)
        self._is_muted = bool(check and check.is_muted)
        accepted = check.memory.get(self._series, {}) if check else {}
        self._accepted = {
            segment: LevelBaseline(level)
            for segment, stored in accepted.items()
            # One that was accepted since an incident opened must not make its check pass (rule 9).
            if (level := AcceptedLevel(**stored)).accepted_at
            <= (self._frozen_at or accepted_by or since)
            and level.accepted_at > since - detector.HISTORY
        }
        reach = SEGMENT_LASTS if self._spec.has_bounds else detector.HISTORY
        start = min(since, self._frozen_at or since) - reach
        stored = MetricPoint.objects.filter(series=self._series, at__gte=start, at__lt=since)
        fields = ("segment", "at", "value", "is_trusted", "is_anomalous")
        for segment, at, value, is_trusted, is_anomalous in stored.order_by("at").values_list(
            *fields
        ):
            self._remember(segment, detector.Point(at, value, is_trusted), is_anomalous)

    def _remember(self, segment: str, point: detector.Point, is_anomalous: bool) -> None:
        self._baselines[segment].add(point)
        if segment in self._accepted:
            self._accepted[segment].add(point, is_anomalous=is_anomalous)
        if point.value or not point.is_trusted:
            self._last_alive[segment] = point.at

    def judge(self, at: datetime, readings: Readings) -> tuple[Verdict, list[str]]:
        """Return the verdict, and the segments that have vanished."""
        alive = [
            name for name, last in self._last_alive.items() if name and at - last < SEGMENT_LASTS
        ]
        expected = dict.fromkeys(alive if self._spec.segment_by else [], 0.0)
        values = expected | readings.values
        if len(values) > MAX_SEGMENTS:
            return Verdict("error", None, TOO_MANY), []
        # These are not kept as points: no baseline could learn from them.
        non_finite = {name: value for name, value in values.items() if not math.isfinite(value)}
        points = [self._point(n, at, value) for n, value in values.items() if n not in non_finite]
        self.new_points += points
        outside = [point for point in points if point.is_anomalous]
        vanished = [point.segment for point in outside if point.segment and not point.value]
        verdict = self._verdict(points, outside)
        if non_finite:
            said = [
                f"{f'{name} is' if name else 'Measured'} {name_of_non_finite(value)}."
                for name, value in list(non_finite.items())[:MAX_NAMED]
            ]
            summary = " ".join([*said, verdict.summary] if outside else said)
            value = verdict.value if outside else None
            return Verdict("failed", value, summary, NOT_FINITE), vanished
        if readings.is_table_empty and verdict.status in ("no_data", "learning"):
            return nothing_there("The table is empty."), vanished
        return verdict, vanished

    def _point(self, segment: str, at: datetime, value: float) -> MetricPoint:
        spec, baseline = self._spec, self._baselines[segment]
        point = MetricPoint(series=self._series, segment=segment, at=at, value=value)
        if spec.has_bounds:
            point.low, point.high, point.is_anomalous = spec.min, spec.max, not spec.within(value)
        elif band := baseline.judge(at, value):
            point.low, point.high, point.is_anomalous = band.low, band.high, band.is_anomalous
        # A baseline accepts any lasting level but zero. Muting says that a stop is normal too.
        is_accepted = self._is_muted and (spec.has_bounds or baseline.is_stop(value))
        point.is_trusted = not self._frozen_at and (is_accepted or not point.is_anomalous)
        level = self._accepted.get(segment) if point.is_anomalous and not spec.has_bounds else None
        if level and (band := level.judge(at, value)):
            point.low, point.high, point.is_anomalous = band.low, band.high, False
            # Any other level stays untrusted, which is how the baseline comes to see the shift.
            point.is_trusted = not self._frozen_at and baseline.is_stop(value)
        self._remember(segment, detector.Point(at, value, point.is_trusted), point.is_anomalous)
        return point

    def _verdict(self, points: list[MetricPoint], outside: list[MetricPoint]) -> Verdict:
        if not points:
            return no_data("The query returned no value.")
        is_segmented = bool(self._spec.segment_by)
        if outside:
            said = [self._say(point) for point in outside[:MAX_NAMED]]
            if len(outside) > MAX_NAMED:
                said.append(f"So are {len(outside) - MAX_NAMED} more segments.")
            return Verdict("failed", outside[0].value, " ".join(said))
        is_a_count = is_segmented or isinstance(self._spec, Volume)
        # Nothing at all slips under any maximum. It passes only where it is what was asked for.
        if is_a_count and self._spec.max and not any(point.value for point in points):
            return no_data("There are no rows to count.")
        learning = sum(point.low is None and point.high is None for point in points)
        value = None if is_segmented else points[0].value
        if learning == len(points):
            needs = f"Too little history to judge yet: a baseline needs {detector.HISTORY_NEEDED}."
            return Verdict("learning", value, needs)
        if not is_segmented:
            return Verdict("passed", value, self._say(points[0]))
        new = f" {learning} more have too little history to judge." if learning else ""
        return Verdict(
            "passed", None, f"{counted(len(points) - learning, 'segment')} as expected.{new}"
        )

    def _say(self, point: MetricPoint) -> str:
        expected = self._spec.bounds() if self._spec.has_bounds else self._learned(point)
        subject = f"{point.segment} is" if point.segment else "Measured"
        return f"{subject} {number(point.value)}; expected {expected}."

    def _learned(self, point: MetricPoint) -> str:
        low, high = point.low or 0, point.high or 0
        if isinstance(self._spec, Volume):
            low = max(low, 0)
        if any(past.value % 1 for past in self._baselines[point.segment].points[-50:]):
            return f"{_rough(low)} to {_rough(high)}"
        return f"{math.ceil(low):,} to {math.floor(high):,}"  # The counts that would pass.


def _rough(bound: float) -> str:
    return number(float(f"{bound:.4g}"))
