"""Checks that keep erroring: when that is an alarm, and when it stops being one."""

from datetime import timedelta
from itertools import takewhile

from accounts.actors import WORKER
from checks.kinds.base import COLUMN_MISSING, TABLE_MISSING
from checks.models import Check, CheckRun, ProofCheck
from checks.queue import run_again_within
from checks.selectors import freeze, runs_of
from incidents.models import Incident
from incidents.scope import update_scope
from receipts import log
from receipts.proof import events

# Errors in a row are lasting once they span this long, or once there are this many.
LASTING_AFTER, LASTING_RUNS = timedelta(minutes=5), 5
MAX_RETRY_DELAY = timedelta(hours=1)


def is_missing_object(run: CheckRun) -> bool:
    """A missing table or column is not transient, so it is grouped by lineage like a failure."""
    return run.cause in (TABLE_MISSING, COLUMN_MISSING)


def cause_of(run: CheckRun) -> str:
    """The key that groups errors. Those without a classified cause are grouped by their text."""
    return run.cause or run.summary


def note_error(run: CheckRun, check: Check) -> bool:
    """Have the check tried again soon, whatever its schedule. Return whether the error lasts."""
    finished = runs_of(run.definition).exclude(finished_at=None).order_by("-started_at", "-pk")
    recent = finished.values_list("status", "started_at")[:LASTING_RUNS]
    errors = [at for _, at in takewhile(lambda each: each[0] == "error", recent) if at]
    if not errors:
        return False
    span = errors[0] - errors[-1]
    if run.definition.sources:
        run_again_within(check.name, min(max(span, LASTING_AFTER), MAX_RETRY_DELAY))
    return is_missing_object(run) or span >= LASTING_AFTER or len(errors) == LASTING_RUNS


def clear_errors(runs: list[CheckRun], listed: dict[str, Check]) -> None:
    """Take checks that run again out of the incidents that their errors raised.

    One that passes as it was frozen stays, as proof. Any other could keep the incident open for
    good: it is learning, has been corrected, or fails, which is a new problem. The caller holds the
    incidents' locks.
    """
    measured = {
        run.name: run
        for run in runs
        if _has_run(run) and run.definition == freeze(listed[run.name])
    }
    waiting = ProofCheck.objects.filter(
        name__in=measured, is_error_signal=True, case__status=Incident.Status.OPEN
    )
    by_incident: dict[Incident, list[ProofCheck]] = {}
    for proof in waiting.select_related("case__incident"):
        run = measured[proof.name]
        errors_since = runs_of(run.definition).filter(started_at__gt=run.started_at, status="error")
        if not errors_since.exists() and not (run.passed and run.digest == proof.digest):
            by_incident.setdefault(proof.case.incident, []).append(proof)
    for incident, proofs in by_incident.items():
        history = log.history(incident.log_subject)
        # What a fix must pass cannot be dropped (rule 9).
        if history.plan or history.started_steps():
            continue
        for proof in proofs:
            run = measured[proof.name]
            event = events.ErrorCleared(definition=run.definition, measurement=run.measurement())
            log.append(incident.log_subject, WORKER.frozen(), event)
            proof.delete()
        if incident.proof.exists():
            update_scope(incident)


def _has_run(run: CheckRun) -> bool:
    """No data from another tool only means that it has gone silent."""
    is_silence = run.status == CheckRun.Status.NO_DATA and not run.definition.sources
    return run.status != CheckRun.Status.ERROR and not is_silence
