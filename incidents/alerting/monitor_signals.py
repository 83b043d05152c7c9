"""What a failing monitor adds to its signal, and when that signal has to wait."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from catalog import lineage
from catalog.models import Asset
from checks.models import CheckRun, ProofCheck
from checks.monitors import history, times
from checks.monitors.actions import request_scan
from checks.monitors.anomalies import Anomaly
from checks.monitors.observation import is_within
from checks.monitors.scanning import scans_waiting
from checks.monitors.selectors import TableProfile, active_monitors, anomalies_of, profile_of
from checks.monitors.series import Periods, Series, added
from core.periods import midnight
from core.sql import any_of
from receipts.proof import evidence as kinds
from receipts.proof.evidence import Damage, Evidence, Period

# One fault shows in many tables, and is one incident only if their failures are seen together.
WAIT_FOR_SCANS = timedelta(minutes=5)
SAME_SCAN, BETWEEN_TABLES = timedelta(minutes=1), timedelta(seconds=2)
MAX_EVIDENCE = 10
_DAMAGE: dict[str, Damage] = {
    "% null": "nulls",
    "% masked": "masks",
    "% blank": "blanks",
    "% zero": "zeros",
    "% negative": "negatives",
    "% in another format": "format",
    "% unfamiliar": "new_category",
    "characters": "length",
}


def held_back(runs: list[CheckRun]) -> list[CheckRun]:
    """The new failures whose related tables are still to be scanned.

    It asks for scans of the tables upstream, where the fault may have begun.
    """
    if not (new := _new_failures(runs)):
        return []
    failing = Asset.objects.filter(checks__name__in=[run.name for run in new])
    above = _ids(lineage.reachable(_ids(failing), is_upstream=True))
    began = min(filter(None, (run.started_at for run in new)))
    behind = active_monitors().filter(scanned_at__lt=began - SAME_SCAN, skipped="")
    if unasked := behind.filter(listed_check__asset__in=above, is_requested=False):
        request_scan(monitor.listed_check.asset for monitor in unasked)
    related = _ids(lineage.reachable(above))
    is_waiting = scans_waiting(related) or (
        _is_scanning() and behind.filter(listed_check__asset__in=any_of(related)).exists()
    )
    return new if is_waiting else []


def _new_failures(runs: list[CheckRun]) -> list[CheckRun]:
    since = timezone.now() - WAIT_FOR_SCANS
    recent = [run for run in runs if run.anomalies and run.finished_at and run.finished_at > since]
    names = [run.name for run in recent]
    signals = ProofCheck.objects.filter(name__in=names, is_signal=True, case__status="open")
    known = set(signals.values_list("name", flat=True))
    return [run for run in recent if run.name not in known]


def _ids(assets: QuerySet[Asset] | RawSQL) -> list[int]:
    return list(Asset.objects.filter(pk__in=assets).values_list("pk", flat=True))


def _is_scanning() -> bool:
    """`spellbook scan` has no queue to look at, but goes straight from table to table."""
    is_just_done = Q(
        finished_at__gt=timezone.now() - BETWEEN_TABLES, finished_at__lt=timezone.now()
    )
    latest = CheckRun.objects.order_by("-pk").values("pk")[:20]
    runs = CheckRun.objects.filter(pk__in=latest, frozen__rule__kind="monitor")
    return runs.filter(Q(finished_at=None) | is_just_done).exists()


def symptom_fields(run: CheckRun, asset: Asset) -> dict[str, Any]:
    if not (anomalies := anomalies_of(run)):
        return {}
    profile, known = profile_of(asset) or TableProfile(), history.load(run.definition)
    periods = known.latest if known else {}
    found = [_as_evidence(each, profile, periods) for each in anomalies[:MAX_EVIDENCE]]
    return {"evidence": found, "inputs_unchanged": anomalies[0].inputs_unchanged}


def _as_evidence(found: Anomaly, profile: TableProfile, periods: Periods) -> Evidence:
    period, column = _period(found), found.column
    seen, usual = found.observed or 0, found.expected or 0
    days = [(found.since, found.until)] if found.since and found.until else []
    stats = added(its for day, its in periods.items() if not days or is_within(day, days))
    match found.measure:
        case "schema":
            return _schema_evidence(found, profile)
        case "freshness":
            newest = profile.newest or (period.start if period else timezone.now())
            return kinds.StoppedLoad(column=found.time_column, newest=newest)
        case "uniqueness":
            # Only the diagnosis compares whole rows, so none is called a copy here.
            key, surplus = [column] if column else [], round(Series("repeats", column).total(stats))
            return kinds.Duplicates(key=key, surplus_rows=surplus, exact_copies=0, period=period)
        case "volume" if seen > usual:
            return kinds.ExtraRows(rows=round(seen), expected_rows=round(usual), period=period)
        case "volume":
            return kinds.MissingRows(rows=round(seen), expected_rows=round(usual), period=period)
        case "categories" if found.became:
            spellings = {"old": found.segment, "new": found.became}
            return kinds.RespelledCategory(column=column, **spellings, period=period)
        case "categories" if found.shape == "missing_segment":
            rows = round(Series("label", column, found.segment).total(stats))
            return kinds.MissingRows(rows=rows, segment={column: found.segment}, period=period)
        case "categories" if found.segment:
            return kinds.DamagedValues(column=column, damage="mix", period=period)
    damage = _DAMAGE.get(found.unit, "level")
    factor = float(f"{seen / usual:.3g}") if damage == "level" and usual else None
    return kinds.DamagedValues(column=column, damage=damage, factor=factor, period=period)


def _schema_evidence(found: Anomaly, profile: TableProfile) -> Evidence:
    if found.schema_change == "table_gone":
        return kinds.MissingTable()
    if found.schema_change == "retyped":
        old_type = profile.columns.get(found.column, "")
        return kinds.RetypedColumn(column=found.column, old_type=old_type, new_type=found.became)
    return kinds.MissingColumn(column=found.column, renamed_to=found.became)


def _period(found: Anomaly) -> Period | None:
    if not (found.time_column and found.since and found.until):
        return None
    start, end = midnight(found.since), midnight(found.until) + times.DAY
    return Period(column=found.time_column, start=start, end=end)
