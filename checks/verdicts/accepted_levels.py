"""A new level that an owner has called expected. It passes until the baseline has learned it."""

from datetime import datetime, timedelta
from statistics import median

from pydantic import AwareDatetime

from checks.baselines.detector import Baseline, Judgement, Point
from receipts.proof.records import Record

# It lapses once the baseline has passed every point for this long without it. So a spike that was
# expected does not excuse the next.
LAPSES_AFTER = timedelta(hours=20)


class AcceptedLevel(Record):
    """From `since`, values are `factor` times what the baseline expects, plus `offset`."""

    since: AwareDatetime
    accepted_at: AwareDatetime
    factor: float = 1
    offset: float = 0
    is_stop: bool = False

    @classmethod
    def of(cls, baseline: Baseline, run: list[Point], now: datetime) -> "AcceptedLevel | None":
        """`run` is the latest unusual points, and `baseline` holds those before them."""
        judged = []
        for point in run:
            judgement = baseline.judge(point.at, point.value)
            judged += [(point.value, judgement.expected)] if judgement else []
            is_stop = baseline.is_stop(point.value)
            baseline.add(point)
        if not judged:
            return None
        level = cls(since=run[0].at, accepted_at=now, is_stop=is_stop)
        ratios = [value / expected for value, expected in judged[-24:] if value * expected > 0]
        if ratios and not baseline.is_total:
            return level.model_copy(update={"factor": median(ratios)})
        return level.model_copy(update={"offset": judged[-1][0] - judged[-1][1]})


class LevelBaseline:
    """Judges a series as its baseline would, had the series always been at the accepted level."""

    def __init__(self, level: AcceptedLevel) -> None:
        self._level, self._baseline = level, Baseline()
        self._needed_at, self._has_lapsed = level.accepted_at, False

    def add(self, point: Point, *, is_anomalous: bool) -> None:
        level = self._level
        if point.at < level.since:
            self._baseline.add(point)
            return
        is_new = point.at > level.accepted_at
        if level.is_stop:
            self._has_lapsed |= is_new and not self._is_stop(point.value)
        elif is_new and not point.is_trusted and not is_anomalous:
            self._needed_at = point.at
        elif point.value and point.at - self._needed_at > LAPSES_AFTER:
            self._has_lapsed |= point.is_trusted
        self._baseline.add(Point(point.at, self._undo(point.value), not (is_new and is_anomalous)))

    def judge(self, at: datetime, value: float) -> Judgement | None:
        """None unless the accepted level lets the value pass."""
        if self._has_lapsed:
            return None
        if self._level.is_stop:
            return Judgement(value, value, value, False) if self._is_stop(value) else None
        found = self._baseline.judge(at, self._undo(value))
        if found is None or found.is_anomalous:
            return None
        expected, low, high = (v * self._level.factor + self._level.offset for v in found[:3])
        return Judgement(expected, low, high, is_anomalous=False)

    def _is_stop(self, value: float) -> bool:
        return not value or self._undo(value) == self._baseline.points[-1].value

    def _undo(self, value: float) -> float:
        return value if self._level.is_stop else (value - self._level.offset) / self._level.factor
