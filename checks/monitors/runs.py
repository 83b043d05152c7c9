"""One run of a table's monitors: read it, judge it, and store what it taught."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from sqlglot import exp

from accounts.actors import WORKER
from catalog.selectors import connection_named
from checks.kinds.base import Verdict, error_verdict, no_data
from checks.models import CheckRun, ProofCheck
from checks.monitors import history, relearning, times
from checks.monitors.anomalies import Anomaly
from checks.monitors.budgets import budget_of, metered
from checks.monitors.context import Context, Inputs, context_of
from checks.monitors.discovery import common_values
from checks.monitors.freshness import newest_time
from checks.monitors.history import History
from checks.monitors.judging import Judgement
from checks.monitors.layout import Layout
from checks.monitors.learning import learn
from checks.monitors.models import Monitor
from checks.monitors.reading import Reading, first_reading, read, renewed
from checks.monitors.restatements import Comparison, Tolerance
from checks.monitors.schema import TABLE_GONE
from checks.monitors.selectors import TableProfile, active_monitors, monitors, tuning_of
from checks.monitors.series import ROWS, Periods, added
from checks.selectors import freeze, timeout_seconds
from checks.tables import Table
from connectors.errors import ConnectorError, NoSuchTable, TimedOut, Unreachable
from core.text import counted, shorten
from receipts import log
from receipts.proof.events import NormalAccepted
from receipts.proof.records import CheckDefinition

MAX_SUMMARY = 600
REBUILDING = "It is missing or empty, as during a rebuild. If it still is in ten minutes, it fails."
NO_NORMAL = "It was first scanned during {}, so it may have learned that fault as normal."


def measure(run: CheckRun, *, trusts_metadata: bool = False) -> Verdict:
    """Also sets the run's anomalies and profile. Only a scheduled scan trusts the metadata."""
    definition = run.definition
    monitor = monitors().get(listed_check__name=run.name)
    connection = connection_named(definition.sources[0].connection)[0]
    if run.case_id is None and (refusal := budget_of(connection).refusal):
        return _skip(monitor, refusal)
    known = history.load(definition)
    context, restart = context_of(monitor.listed_check.asset, tuning_of(definition)), ""
    try:
        with metered(definition.sources[0], run.timeout) as table:
            if known is None:
                reading = first_reading(table, context)
            else:
                options = {"trusts_metadata": trusts_metadata, "is_whole": run.case_id is not None}
                reading = read(table, known, context, **options)
            judged = _judge(table, reading, context)
            anomalies = judged.anomalies(partial(_unfamiliar, table, judged.layout))
            check = monitor.listed_check
            if known and anomalies and (fault := relearning.mended_fault(check, known, judged)):
                restart = f"{NO_NORMAL.format(fault.incident)} It starts again from here."
                judged = _judge(table, first_reading(table, context), context)
                anomalies = judged.anomalies(partial(_unfamiliar, table, judged.layout))
            learned, events = learn(judged, anomalies), _events(judged, anomalies)
            if not anomalies:
                with suppress(ConnectorError):  # The verdict stands, and the next scan tries again.
                    learned = renewed(table, learned, context)
    except ConnectorError as error:
        if not (known and isinstance(error, NoSuchTable)):
            return _not_measured(monitor, definition, error)
        anomalies, learned, events = [TABLE_GONE], known.with_table_gone(), {}
    is_gone = learned.failure and not (learned.failure.types and learned.latest)
    if (
        is_gone
        and trusts_metadata
        and known
        and not known.failure
        and monitor.skipped != REBUILDING
    ):
        return _skip(monitor, REBUILDING, retry_after=timedelta(minutes=10))
    verdict = _failed(anomalies) if anomalies else _passed(judged)
    if restart and not anomalies:
        verdict = _restarted(run, verdict, restart)
    _store(monitor, definition, learned, verdict, events, restart)
    run.anomalies = [each.model_dump(mode="json", exclude_defaults=True) for each in anomalies]
    if anomalies:
        first = anomalies[0]
        run.profile = {"shape": first.shape, "column": first.column, "detail": first.sentence}
    return verdict


def judge_copy(definition: CheckDefinition, table: Table) -> tuple[Verdict, list[Anomaly]]:
    """Judge another table, such as a sandbox's, as if it were the monitored one. Stores nothing."""
    if (known := history.load(definition)) is None:
        return no_data("The table has not been scanned yet."), []
    check = monitors().get(listed_check__name=definition.name).listed_check
    context = context_of(check.asset, tuning_of(definition))
    # The copy may have been built from other inputs than those that are watched.
    context = replace(context, inputs=context.inputs and Inputs())
    try:
        judged = _judge(table, read(table, known, context, is_whole=True), context)
        anomalies = judged.anomalies(partial(_unfamiliar, table, judged.layout))
    except ConnectorError as error:
        return error_verdict(error, table.source), []
    if anomalies and judged.periods and (fault := relearning.open_fault(check, known)):
        return no_data(NO_NORMAL.format(fault.incident)), []
    return _failed(anomalies) if anomalies else _passed(judged), anomalies


def _judge(table: Table, reading: Reading, context: Context) -> Judgement:
    judge = partial(Judgement, reading.history, table.types, reading.periods, now=timezone.now())
    judged = judge(context)
    is_strict = judged.tolerance is not Tolerance.MOVING
    if context.inputs and is_strict and not reading.history.failure and judged.restatements:
        # An input may have changed since its last scan, so look before blaming this table.
        return judge(replace(context, inputs=_as_they_are_now(context.inputs)))
    return judged


def _as_they_are_now(inputs: Inputs) -> Inputs:
    for monitor in active_monitors().filter(listed_check__asset__in=inputs.asset_ids):
        definition = freeze(monitor.listed_check)
        if (known := history.load(definition)) is None:
            return Inputs()
        context = context_of(monitor.listed_check.asset, tuning_of(definition))
        try:
            with metered(definition.sources[0], timeout_seconds(definition)) as table:
                reading = read(table, known, context)
        except ConnectorError:
            return Inputs()
        moves = _moves(reading.history, reading.periods, timezone.now())
        inputs = replace(inputs, **moves)  # type: ignore[arg-type]
    return inputs


def _moves(known: History, periods: Periods, now: datetime) -> dict[str, datetime]:
    """What has happened to a table since its last scan, as fields of its Monitor."""
    if periods == known.latest:
        return {}
    since_last_scan = Comparison(known.model_copy(update={"periods": known.latest}), periods)
    is_restated = known.failure or not all(map(since_last_scan.is_recent, since_last_scan.changed))
    return {"changed_at": now} | ({"restated_at": now} if is_restated else {})


def _events(judged: Judgement, anomalies: list[Anomaly]) -> dict[str, datetime]:
    events = _moves(judged.history, judged.periods, judged.now)
    if judged.is_first:  # Nothing is known of its past, so it may just have changed.
        events = {"changed_at": judged.now, "restated_at": judged.now}
    if not anomalies and (judged.history.failure or (judged.follows_repair and events)):
        events["repaired_at"] = judged.now
    return events


def _unfamiliar(
    table: Table, layout: Layout, names: list[str], since: date | None
) -> Mapping[str, Mapping[str, int]]:
    rows = exp.Select().from_(table.sql)
    if layout.time and (since or not layout.is_read_whole):
        moment = times.moment(table.column(layout.time.name), layout.time.family)
        rows = rows.where(moment >= (since or layout.time.first_day).isoformat())
    return common_values(table, rows, {c.name: c.labels for c in layout.columns if c.name in names})


def _failed(anomalies: list[Anomaly]) -> Verdict:
    told = shorten(" ".join(each.sentence for each in anomalies[:3]), MAX_SUMMARY)
    more = f" There are {len(anomalies) - 3} more anomalies." if len(anomalies) > 4 else ""
    more = f" {anomalies[3].sentence}" if len(anomalies) == 4 else more
    return Verdict("failed", len(anomalies), told + more)


def _passed(judged: Judgement) -> Verdict:
    rows = added(judged.periods.values()).get(ROWS, 0)
    if not rows:
        return Verdict("learning", 0, "The table is empty, so only its schema is watched.")
    layout = judged.layout
    by = f"day by day, by {layout.time.name}" if layout.time else "from one scan to the next"
    size = f"{counted(rows, 'row')} and {counted(len(layout.columns), 'column')}"
    return Verdict("passed", 0, f"Nothing unusual in {size}, compared {by}.")


def _restarted(run: CheckRun, first_scan: Verdict, why: str) -> Verdict:
    """A gate or a verification that waits for it takes the verdict of a first scan."""
    if ProofCheck.objects.filter(name=run.name, case__status="open").exists():
        return first_scan._replace(summary=f"{why} {first_scan.summary}")
    return Verdict("learning", 0, why)


def _not_measured(monitor: Monitor, definition: CheckDefinition, error: ConnectorError) -> Verdict:
    """Only an outage is an error. A table that is not built, or not readable, is skipped."""
    if isinstance(error, TimedOut):  # Trying every hour would spend the whole budget on it.
        advice = "Index its time column, or raise the connection's timeout."
        return _skip(monitor, f"{error} {advice}", retry_after=timedelta(days=1))
    if isinstance(error, Unreachable):
        return error_verdict(error, definition.sources[0])
    return _skip(monitor, str(error))


def _skip(monitor: Monitor, reason: str, retry_after: timedelta | None = None) -> Verdict:
    due_at = timezone.now() + retry_after if retry_after else F("due_at")
    Monitor.objects.filter(pk=monitor.pk).update(skipped=reason, due_at=due_at)
    return no_data(reason)


@transaction.atomic
def _store(
    monitor: Monitor,
    definition: CheckDefinition,
    learned: History,
    verdict: Verdict,
    events: dict[str, datetime],
    restart: str,
) -> None:
    history.save(definition, learned)
    # A definition that only an open incident still runs does not speak for the table.
    current = Monitor.objects.filter(pk=monitor.pk, listed_check__rule=definition.rule)
    source = definition.sources[0]
    current.update(
        status=verdict.status,
        source=f"{source.address} {source.table}",
        scanned_at=timezone.now(),
        skipped="",
        profile=_profile(learned).json_form(),
        **events,
    )
    if restart:
        event = NormalAccepted(check=definition.name, summary=restart)
        log.append(monitor.listed_check.asset.log_subject, WORKER.frozen(), event)


def _profile(known: History) -> TableProfile:
    layout, newest = known.layout, newest_time(known.latest)
    return TableProfile(
        columns=layout.types,
        time_column=layout.time_name,
        keys=layout.keys,
        categories={c.name: c.labels for c in layout.columns if c.labels and c.family == "text"},
        numbers=[each.name for each in layout.columns if each.is_summed],
        personal=layout.personal,
        rows=round(added(known.latest.values()).get(ROWS, 0)),
        newest=datetime.fromtimestamp(newest, UTC) if newest else None,
    )
