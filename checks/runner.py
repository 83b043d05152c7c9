"""Claims a table's waiting runs, measures them outside any transaction, and records the results."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from checks.kinds.base import Measured, Readings, Schema, Verdict
from checks.models import Check, CheckRun, MetricPoint, ProofCheck
from checks.monitors import runs as monitor_runs
from checks.monitors.selectors import is_monitor
from checks.profiles import profile
from checks.queue import Lane, new_run, waiting_runs, waiting_scans
from checks.results import record_case_runs, store_result, why_own_check_is_refused
from checks.scan import measure
from checks.verdicts import drift
from checks.verdicts.daily_history import judge_days
from checks.verdicts.losses import judge_losses
from checks.verdicts.series_history import SeriesHistory
from core import leases
from core.locks import try_lock
from receipts.proof.records import CheckDefinition

logger = logging.getLogger(__name__)
MAX_ATTEMPTS = 3


def run_waiting_checks(lanes: Sequence[Lane] = ("urgent", "routine")) -> None:
    """The first lane's runs go first. Lanes share no scan, since one could slow the other."""
    while runs := next(filter(None, map(_claim, lanes)), None):
        claimed = CheckRun.objects.filter(pk__in=[run.pk for run in runs], finished_at=None)
        with leases.renewing(claimed):
            results = _measure(runs)
        _record(runs, results)


def run_here(definition: CheckDefinition, *, trusts_metadata: bool = False) -> CheckRun:
    """Run one check without queueing it. If this process dies, a worker takes the run over."""
    run = new_run(definition, CheckRun.Purpose.MONITOR, None)
    run.status, run.attempts, run.started_at = CheckRun.Status.RUNNING, 1, timezone.now()
    run.lease_until = run.started_at + leases.LEASE
    run.save()
    with leases.renewing(CheckRun.objects.filter(pk=run.pk, finished_at=None)):
        results = _measure([run], trusts_metadata=trusts_metadata)
    _record([run], results)
    return run


@transaction.atomic
def _claim(lane: Lane = "routine") -> list[CheckRun]:
    # The lock is per table, so two workers never split one scan between them.
    waiting = waiting_runs(lane).values_list("pk", flat=True)
    locked = (key for key in waiting_scans(lane) if try_lock(f"scan:{key}:{lane}"))
    # A scan is empty if another worker claimed it after the list was read.
    ids = next(filter(None, (list(waiting.filter(scan=key)) for key in locked)), None)
    if ids is None:
        return []
    claimed = CheckRun.objects.filter(pk__in=ids, finished_at=None).order_by("pk")
    leases.take(
        claimed,
        status=CheckRun.Status.RUNNING,
        started_at=timezone.now(),
        attempts=F("attempts") + 1,
    )
    return list(claimed)


def _measure(runs: list[CheckRun], *, trusts_metadata: bool = False) -> dict[str, Measured]:
    failure = Verdict("error", None, "The worker stopped each time it ran this check.")
    due = [run for run in runs if run.attempts <= MAX_ATTEMPTS]
    try:
        if due and is_monitor(due[0].definition):
            return defaultdict(lambda: failure, _measure_monitor(due, trusts_metadata))
        refused = _refuse_own_checks(due)
        allowed = [run for run in due if run.digest not in refused]
        results = measure([run.definition for run in allowed], runs[0].timeout) if allowed else {}
        # Again, since a view may have been replaced just before the query began.
        results |= refused | _refuse_own_checks(allowed)
        for run in runs:
            if _is_a_new_failure(run, results.get(run.digest)):
                run.profile = profile(run.definition, run.timeout)
    except Exception as error:
        # Its text could quote a row, so only its type is kept (rule 13).
        logger.error("Measuring %s raised %s", runs[0].name, type(error).__name__)
        results, failure = {}, Verdict("error", None, f"The check raised {type(error).__name__}.")
    return defaultdict(lambda: failure, results)


def _measure_monitor(runs: list[CheckRun], trusts_metadata: bool) -> dict[str, Measured]:
    """Runs of a monitor share a scan only with others of the same definition."""
    verdict = monitor_runs.measure(runs[0], trusts_metadata=trusts_metadata)
    for run in runs:
        run.profile, run.anomalies = runs[0].profile, runs[0].anomalies
    return {runs[0].digest: verdict}


def _refuse_own_checks(runs: list[CheckRun]) -> dict[str, Measured]:
    return {
        run.digest: Verdict("error", None, reason)
        for run in runs
        if run.definition.is_own and (reason := why_own_check_is_refused(run))
    }


def _is_a_new_failure(run: CheckRun, result: Measured | None) -> bool:
    """Looking at the bad values costs another scan, so it is done once and not on every run."""
    has_failed = isinstance(result, Verdict) and result.status == "failed"
    if not has_failed or run.purpose != CheckRun.Purpose.MONITOR:
        return False
    signalled = ProofCheck.objects.filter(name=run.name, is_signal=True, case__status="open")
    muted = Check.objects.filter(name=run.name, muted_until__gt=timezone.now())
    return not signalled.exists() and not muted.exists()


def _record(runs: list[CheckRun], results: dict[str, Measured]) -> None:
    groups: dict[tuple[int | None, str], list[CheckRun]] = defaultdict(list)
    for run in runs:
        result = results[run.digest]
        verdict = result if isinstance(result, Verdict) else _judge(run, result)
        run.status, run.value, run.summary, run.cause = judge_losses(run, verdict)
        groups[run.case_id, run.purpose].append(run)
    for (case_id, purpose), group in groups.items():
        if case_id:
            record_case_runs(case_id, group)
        elif purpose == CheckRun.Purpose.PROBE:
            for run in group:
                store_result(run)
        else:
            _record_monitor_runs(group)


@transaction.atomic
def _judge(run: CheckRun, result: Readings | Schema) -> Verdict:
    if isinstance(result, Schema):
        return drift.judge(run.definition, result)
    at = run.started_at or timezone.now()
    if result.days is not None:
        is_kept = run.purpose == CheckRun.Purpose.MONITOR
        return judge_days(run.definition, at, result.days, is_kept=is_kept)
    history = SeriesHistory(run.definition, since=at)
    verdict, vanished = history.judge(at, result)
    run.note_vanished(vanished)
    if run.purpose == CheckRun.Purpose.MONITOR:
        MetricPoint.objects.bulk_create(history.new_points, ignore_conflicts=True)
    return verdict


@transaction.atomic
def _record_monitor_runs(runs: list[CheckRun]) -> None:
    for run in runs:
        run.awaits_signal = run.status == CheckRun.Status.FAILED
        store_result(run)
    Check.note_results(runs)
