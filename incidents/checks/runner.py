"""Claims a table's waiting runs, measures them outside any transaction, and records the results."""

import logging
from collections import defaultdict

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from accounts.actors import WORKER
from core.leases import LEASE, renewing
from core.locks import try_lock
from core.wake import wake
from incidents import signals
from incidents.checks.kinds import Verdict
from incidents.checks.queue import claimable_runs
from incidents.checks.scan import measure
from incidents.models import CheckRun
from incidents.selectors import lock_incident
from receipts import log
from receipts.proof import events

logger = logging.getLogger(__name__)
MOST_ATTEMPTS = 3


def run_waiting_checks() -> None:
    while runs := _claim():
        claimed = CheckRun.objects.filter(pk__in=[run.pk for run in runs], finished_at=None)
        with renewing(claimed):
            verdicts = _measure(runs)
        _record(runs, verdicts)


@transaction.atomic
def _claim() -> list[CheckRun]:
    waiting = claimable_runs().order_by("pk").values_list("scan", flat=True)
    # The lock is per table, so two workers never split one scan between them.
    scan = next((key for key in dict.fromkeys(waiting) if try_lock(f"scan:{key}")), None)
    ids = list(claimable_runs().filter(scan=scan).values_list("pk", flat=True)) if scan else []
    now = timezone.now()
    claimed = CheckRun.objects.filter(pk__in=ids, finished_at=None).order_by("pk")
    claimed.update(
        status=CheckRun.Status.RUNNING,
        started_at=now,
        lease_until=now + LEASE,
        attempts=F("attempts") + 1,
    )
    return list(claimed)


def _measure(runs: list[CheckRun]) -> dict[str, Verdict]:
    failure = Verdict("error", None, "The worker stopped each time it ran this check.")
    definitions = [run.definition for run in runs if run.attempts <= MOST_ATTEMPTS]
    if not definitions:
        return defaultdict(lambda: failure)
    try:
        verdicts = measure(definitions, runs[0].timeout)
    except Exception as error:
        # Its text could quote a row, so only its type is kept (rule 13).
        logger.error("Measuring %s raised %s", definitions[0].table, type(error).__name__)
        verdicts, failure = {}, Verdict("error", None, f"The check raised {type(error).__name__}.")
    return defaultdict(lambda: failure, verdicts)


def _record(runs: list[CheckRun], verdicts: dict[str, Verdict]) -> None:
    groups: dict[tuple[int | None, str], list[CheckRun]] = defaultdict(list)
    for run in runs:
        run.status, run.value, run.summary = verdicts[run.digest]
        groups[run.incident_id, run.purpose].append(run)
    for (incident_id, purpose), group in groups.items():
        if purpose == CheckRun.Purpose.MONITOR:
            for run in group:
                _record_monitor_run(run)
        elif incident_id:
            _record_incident_runs(incident_id, group)


@transaction.atomic
def _record_monitor_run(run: CheckRun) -> None:
    if _finish(run) and run.status == CheckRun.Status.FAILED:
        signals.raise_signal(run)


@transaction.atomic
def _record_incident_runs(incident_id: int, runs: list[CheckRun]) -> None:
    incident = lock_incident(incident_id)
    finished = [run for run in runs if _finish(run)]
    # Gates and verifications are logged with the start or the verdict that rests on them.
    if finished and incident.is_open and runs[0].purpose == CheckRun.Purpose.BASELINE:
        event = events.ChecksMeasured(measurements=[run.measurement() for run in finished])
        log.append(incident.log_subject, WORKER.frozen(), event)


def _finish(run: CheckRun) -> bool:
    """Store the result, unless another worker has taken the run over."""
    run.finished_at = timezone.now()
    wake()
    ours = CheckRun.objects.filter(pk=run.pk, attempts=run.attempts, finished_at=None)
    return bool(
        ours.update(
            status=run.status, value=run.value, summary=run.summary, finished_at=run.finished_at
        )
    )
