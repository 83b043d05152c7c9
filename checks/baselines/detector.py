"""Judges each measurement of a series from those before it."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from math import inf
from operator import itemgetter
from typing import NamedTuple

from checks.baselines import calendars
from checks.baselines.calendars import DAY
from checks.baselines.levels import SETTLING_DAYS
from checks.baselines.model import Band, Model, Sample
from checks.baselines.seasons import Grid
from core.periods import midnight

WEEK = 7 * DAY
HISTORY = 6 * WEEK + DAY
HISTORY_NEEDED = "a week of regular measurements"
MIN_DAYS = 5
# For this long after a shift, the level before it passes too.
REVERSIBLE_DAYS = 14
MAX_STEPS_SUMMED = 200

_time_of = itemgetter(0)


class Point(NamedTuple):
    at: datetime
    value: float
    is_trusted: bool = True


class Judgement(NamedTuple):
    expected: float
    low: float
    high: float
    is_anomalous: bool


class Alert(NamedTuple):
    start: datetime
    end: datetime


class Baseline:
    """One series. Add its points in order of time, each after it was judged.

    It is fitted to the six weeks before the UTC day of the point being judged, so a verdict
    depends only on the points, and not on when they were loaded. With `frozen_at` it keeps the
    fit of that day, and no new level is accepted however long it lasts.
    """

    def __init__(self, points: Iterable[Point] = (), frozen_at: datetime | None = None) -> None:
        self.points = list(points)
        self._frozen_at = frozen_at
        self._fitted_to: datetime | None = None
        self._training: list[Point] = []
        self._models: dict[tzinfo, Model] = {}
        # The usual seconds between points, if the series is a total that only grows.
        self._total_step: float | None = None

    def add(self, point: Point) -> None:
        self.points.append(point)

    def judge(self, at: datetime, value: float) -> Judgement | None:
        """None means that there is too little history."""
        at = at.astimezone(UTC)
        self._train(at)
        if not self._training or at - self.points[0].at < WEEK - DAY / 24:
            return None
        bands = self._bands(at, value)
        first = next(bands)
        if first.low <= value <= first.high:
            return Judgement(*first, is_anomalous=False)
        fitting = next((band for band in bands if band.low <= value <= band.high), None)
        return Judgement(*(fitting or first), is_anomalous=not fitting)

    @property
    def is_total(self) -> bool:
        """Whether the value just judged is of a total that only grows."""
        return self._total_step is not None

    def is_stop(self, value: float) -> bool:
        """Whether the value just judged is zero or, for a total, shows no growth."""
        return value == (self.points[-1].value if self._total_step else 0)

    def _train(self, at: datetime) -> None:
        day = min(at, self._frozen_at or at).astimezone(UTC).date()
        end = midnight(day)
        if end != self._fitted_to:
            points = self._between(end - 6 * WEEK, end)
            days = {point.at.toordinal() for point in points if point.is_trusted}
            self._fitted_to, self._models = end, {}
            self._training = points if len(days) >= MIN_DAYS else []
            self._total_step = _total_step(self._training)

    def _between(self, start: datetime, end: datetime) -> list[Point]:
        first, last = (bisect_left(self.points, at, key=_time_of) for at in (start, end))
        return self.points[first:last]

    def _samples(self, points: Sequence[Point], clock: tzinfo) -> list[Sample]:
        """The points by `clock`. For a total, its growth in each step."""
        if (step := self._total_step) is None:
            return [Sample(_seconds(at, clock), value, trusted) for at, value, trusted in points]
        return [
            Sample(_seconds(b.at, clock), (b.value - a.value) / steps, b.is_trusted)
            for a, b in pairwise(points)
            # The step that mends a fault is no ordinary growth.
            if (steps := _steps(a.at, b.at, step)) and (a.is_trusted or not b.is_trusted)
        ]

    def _model(self, clock: tzinfo) -> Model:
        if clock not in self._models:
            self._models[clock] = Model(self._samples(self._training, clock))
        return self._models[clock]

    def _bands(self, at: datetime, value: float) -> Iterator[Band]:
        """The usual band, and then those that the calendar or a recent shift would allow."""
        for clock in self._clocks(at):
            model = self._model(clock)
            for band in self._model_bands(model, clock, at, value):
                yield self._total_band(band, at) if self._total_step else band

    def _clocks(self, at: datetime) -> Iterator[tzinfo]:
        yield UTC
        for clock in calendars.changed_clocks(at, HISTORY):
            # Clocks change on a Sunday, so only by Tuesday has a series shown which it follows.
            is_too_soon = clock in calendars.changed_clocks(at, 2 * DAY)
            local, utc = self._model(clock), self._model(UTC)
            # Days begin earlier by some clocks, which must not get a shift accepted sooner.
            if bool(local.shift) == bool(utc.shift) and (is_too_soon or local.error < utc.error):
                yield clock

    def _model_bands(
        self, model: Model, clock: tzinfo, at: datetime, value: float
    ) -> Iterator[Band]:
        seconds, day = _seconds(at, clock), DAY.total_seconds()
        recent = self._between(at - timedelta(seconds=model.window), at)

        def floored(band: Band) -> Band:
            """However wide the band, zero is outside it if the series has stopped."""
            if not self.is_stop(value) or band.low > 0:
                return band
            floor = model.busy_floor(band.expected) or self._silence_floor(model)
            return band._replace(low=floor) if floor else band

        usual = floored(model.band(seconds, self._samples(recent, clock)))
        yield usual
        if calendars.is_holiday(at.date()):
            week = [floored(model.band(seconds - days * day)) for days in range(7)]
            lowest = min(band.low for band in week)
            yield usual._replace(low=lowest, high=max(band.high for band in week))
        if (weekly := model.repeat_band(seconds, (7, 14, 21))) != model.band(seconds):
            yield floored(weekly)
        for then in calendars.matching_days_last_month(at.date()):
            peak = model.repeat_band(seconds, [(at.date() - then).days]).high
            if peak > model.band(seconds).high:
                yield usual._replace(high=peak)
        if (shift := model.shift) and model.grid.cell(seconds)[0] - shift.start <= REVERSIBLE_DAYS:
            # What was taken for a new level may have been a long fault, which is now mended.
            yield Band(*map(shift.undo, usual))

    def _silence_floor(self, model: Model) -> float:
        """A low bound just over zero, if a sparse series has been silent for too long."""
        if model.max_zeros >= len(self.points):
            return 0.0
        values = [point.value for point in self.points[-int(model.max_zeros) - 1 :]]
        if len(set(values)) > 1 or (values[0] and not self._total_step):
            return 0.0
        return min((abs(b.value - a.value) or inf for a, b in pairwise(self._training))) / 2

    def _total_band(self, growth: Band, at: datetime) -> Band:
        """Turn a band of growth in one step into a band of the total."""

        def since(point: Point) -> Band:
            steps = _steps(point.at, at, self._total_step or 1)
            # Only a whole step must show growth, and a longer gap may hold quieter times.
            low = max(growth.low, 0) if steps else 0
            if steps <= 1:
                return Band(*(point.value + g for g in (growth.expected * steps, low, growth.high)))
            model, step = self._model(UTC), (at - point.at).total_seconds() / steps
            bands = [
                model.band(at.timestamp() - step * n)
                for n in range(1, min(steps, MAX_STEPS_SUMMED))
            ]
            share = (steps - 1) / len(bands)
            expected = growth.expected + share * sum(band.expected for band in bands)
            high = growth.high + share * sum(band.high for band in bands)
            return Band(point.value + expected, point.value + low, point.value + high)

        last = self.points[-1]
        trusted = next(point for point in reversed(self.points) if point.is_trusted)
        if last is trusted or (not self._frozen_at and at - trusted.at > SETTLING_DAYS * DAY):
            return since(last)
        # Lost or doubled rows stay a fault when growth resumes. A stall ends when it does.
        band, resumed = since(trusted), since(last)
        return band._replace(low=max(band.low, resumed.low)) if last.value <= band.high else band


def _seconds(at: datetime, clock: tzinfo) -> float:
    if clock is UTC:
        return at.timestamp()
    return at.astimezone(clock).replace(tzinfo=UTC).timestamp()


def _steps(start: datetime, end: datetime, step: float) -> int:
    return round((end - start).total_seconds() / step)


def _total_step(points: Sequence[Point]) -> float | None:
    """A total has risen on most days, and has fallen only in a rare fault."""
    falls = [a.is_trusted and b.is_trusted for a, b in pairwise(points) if b.value < a.value]
    rises = [b.at.toordinal() for a, b in pairwise(points) if b.value > a.value]
    if any(falls) or len(falls) > len(rises) / 10 or len(set(rises)) < MIN_DAYS - 1:
        return None
    return Grid.fit([point.at.timestamp() for point in points]).step


def judge(history: Sequence[Point], point: Point) -> Judgement | None:
    """Judge one point. `history` is oldest first, and all earlier than it."""
    return Baseline(history).judge(point.at, point.value)


def judge_each(points: Iterable[Point]) -> Iterator[tuple[Point, Judgement | None]]:
    """Judge each point, oldest first, from those before it, as a live check would have."""
    baseline = Baseline()
    for at, value, _ in points:
        judgement = baseline.judge(at, value)
        point = Point(at, value, not (judgement and judgement.is_anomalous))
        baseline.add(point)
        yield point, judgement


def join_alerts(points: Iterable[Point]) -> list[Alert]:
    """Join judged points that are anomalous in a row, or within a day of each other."""
    alerts: list[Alert] = []
    is_open = False
    for at, _, is_trusted in points:
        if not is_trusted and alerts and (is_open or at - alerts[-1].end <= DAY):
            alerts[-1] = Alert(alerts[-1].start, at)
        elif not is_trusted:
            alerts.append(Alert(at, at))
        is_open = not is_trusted
    return alerts


def replay(points: Iterable[Point]) -> list[Alert]:
    return join_alerts(point for point, _ in judge_each(points))
