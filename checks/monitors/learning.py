"""A table's history after a scan."""

from collections import Counter
from datetime import UTC, date

from checks.monitors import completeness
from checks.monitors.anomalies import Anomaly
from checks.monitors.history import Failure, History
from checks.monitors.judging import Judgement
from checks.monitors.outliers import REFERENCE_DAYS
from checks.monitors.series import OLDER, Periods, added, days_of
from checks.monitors.time_column import HISTORY_DAYS

DRIFT_DECAY = 0.97
PASSES_KEPT_DAYS = 31
MATURING_LASTS = 60  # Builds.


def learn(judged: Judgement, anomalies: list[Anomaly]) -> History:
    history = judged.history
    changes = _after_failure(judged, anomalies) if anomalies else _after_pass(judged)
    learned = history.model_copy(update=changes | {"scans": history.scans + 1})
    return learned if anomalies else _pruned(learned)


def _after_failure(judged: Judgement, anomalies: list[Anomaly]) -> dict[str, object]:
    history, before = judged.history, judged.history.failure
    restated = {
        each.key: (
            (before.restated if before else {}).get(each.key, (each.change,))[0],
            each.change,
        )
        for its in judged.restatements.values()
        for each in its
    }
    days: dict[str, list[str]] = {}
    for series, its in judged.outliers.items():
        if series.column in [each.column for each in anomalies]:
            days.setdefault(series.column, []).extend(each.day for each in its)
    failure = Failure(
        types=judged.types,
        periods=judged.periods,
        changes=before.changes + (judged.periods != before.periods) if before else 0,
        restated=restated,
        outliers={column: (min(its), max(its)) for column, its in days.items()},
        is_stale=judged.stale is not None,
        has_old_copies=judged.old_copies is not None,
        caution=judged.caution,
    )
    return {
        "failure": failure,
        "suspect": sorted({*history.suspect}.union(*days.values())),
        "pending": _pending(judged) if judged.is_first else history.pending,
        "cadence": history.cadence.model_copy(update={"is_live": judged.freshness.is_live})
        if judged.is_first
        else history.cadence,
    }


def _pending(judged: Judgement) -> list[str]:
    test = judged.test
    if judged.is_first and not judged.freshness.is_live:
        return []
    return sorted(day for day in test.days if day in test.open_days or test.fills.get(day, 1) < 1)


def _after_pass(judged: Judgement) -> dict[str, object]:
    history, periods = judged.history, judged.periods
    changes: dict[str, object] = {
        "failure": None,
        "suspect": [],
        "pending": _pending(judged),
        "cadence": judged.freshness.learned(),
        "passes": _passes(judged),
        "accepted_shifts": {
            column: days
            for column, days in history.accepted_shifts.items()
            if sum(day > days[1] for day in days_of(periods)) < REFERENCE_DAYS
        },
    }
    if periods != history.periods:
        changes |= {"periods": periods, "changed_at": judged.now}
    # A repair is no ordinary change, so it says nothing of how much the table usually moves.
    if history.failure or judged.follows_repair:
        return changes | {"rows_on_arrival": {}}
    if periods == history.periods:
        return changes
    was, now = days_of(history.periods), days_of(periods)
    if was and now and now[-1] > was[-1]:
        changes["fills"] = completeness.learn_fills(history, periods)
        changes["rows_on_arrival"] = completeness.latest_rows(periods)
    # With hourly loads, three builds would pass before any day's past had had time to move.
    if not now or now[-1:] != was[-1:] or judged.now.date() > history.changed_at.date():
        changes["builds"] = history.builds + 1
    return changes | {"drift": _drift(judged, "builds" in changes), "maturing": _maturing(judged)}


def _passes(judged: Judgement) -> dict[str, int]:
    passes = Counter(judged.history.passes)
    if judged.periods:  # An empty table is only learning.
        passes[judged.now.astimezone(UTC).date().isoformat()] += 1
    return dict(sorted(passes.items())[-PASSES_KEPT_DAYS:])


def _drift(judged: Judgement, is_new_build: bool) -> dict[str, float]:
    decay = DRIFT_DECAY if is_new_build else 1
    drift = {key: size * decay for key, size in judged.history.drift.items()}
    for each in judged.changes:
        if not (each.series.is_defect and each.change < 0):
            drift[each.drift_key] = max(drift.get(each.drift_key, 0), abs(each.change))
    return {key: round(size, 5) for key, size in drift.items() if size > 1e-4}


def _maturing(judged: Judgement) -> dict[str, int]:
    history, comparison = judged.history, judged.comparison
    known = {
        c: seen for c, seen in history.maturing.items() if history.builds - seen < MATURING_LASTS
    }
    for day in days_of(comparison.changed)[-completeness.MAX_LATE_DAYS :]:
        was, now = comparison.was.get(day, {}), comparison.now.get(day, {})
        for series in judged.series:
            # Added rows raise a count by at most their number. The rest is from rows that changed.
            rise, more = (of(now) - of(was) for of in (series.total, series.size))
            has_changed = more >= 0 and max(-rise, rise - more) > max(1, 0.1 * series.size(was))
            if series.is_share and series.column and has_changed:
                known[series.column] = history.builds
    return known


def _pruned(history: History) -> History:
    """Old days are counted together, as later queries will count them."""
    days, time = days_of(history.periods), history.layout.time
    if time is None or len(days) <= 1.3 * HISTORY_DAYS:
        return history
    old, kept = days[:-HISTORY_DAYS], days[-HISTORY_DAYS:]
    periods: Periods = {p: stats for p, stats in history.periods.items() if p not in old}
    if history.layout.is_read_whole:
        periods[OLDER] = added(history.periods.get(period, {}) for period in [OLDER, *old])
    time = time.model_copy(update={"first_day": date.fromisoformat(kept[0])})
    layout = history.layout.model_copy(update={"time": time})
    return history.model_copy(update={"periods": periods, "layout": layout})
