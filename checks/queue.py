"""Asking for runs. A run is a row first, so losing Redis loses none."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Scope
from checks.kinds import KINDS, spec_of
from checks.models import Check, CheckRun, Monitor
from checks.monitors.selectors import is_monitor
from checks.overdue import note_silence
from checks.selectors import checks, definitions_in_use, freeze, timeout_seconds
from core.sweeps import for_each
from core.wake import wake
from receipts.proof.encoding import digest
from receipts.proof.records import CheckDefinition

MAX_RUNS_CONSIDERED = 1000
RETRY_ERRORS_AFTER = timedelta(minutes=5)
Lane = Literal["urgent", "routine", "slow"]
"""A run is urgent if a case waits for it, as for a gate or verification, unless it is slow."""
_IS_SLOW = Q(frozen__rule__kind__in=[name for name, kind in KINDS.items() if kind.is_slow])


def request_runs(
    definitions: Iterable[CheckDefinition],
    purpose: CheckRun.Purpose,
    case_id: int | None = None,
) -> list[CheckRun]:
    """Queue a run of each, unless the same one is already waiting or only another tool runs it."""
    runs, wanted = [], (CheckRun.Status.QUEUED, purpose, case_id)
    for definition in (each for each in definitions if each.sources):
        waiting = (
            run
            for run in _unfinished(definition.name, definition.digest())
            if (run.status, run.purpose, run.case_id) == wanted
        )
        runs.append(next(waiting, None) or _add_run(definition, purpose, case_id))
    if runs:
        wake()
    return runs


def _unfinished(name: str, definition_digest: str) -> QuerySet[CheckRun]:
    return CheckRun.objects.filter(name=name, digest=definition_digest, finished_at=None)


def _add_run(
    definition: CheckDefinition, purpose: CheckRun.Purpose, case_id: int | None
) -> CheckRun:
    run = new_run(definition, purpose, case_id)
    run.save()
    return run


def new_run(
    definition: CheckDefinition, purpose: CheckRun.Purpose, case_id: int | None
) -> CheckRun:
    run = CheckRun(**CheckRun.fields_for(definition), purpose=purpose, case_id=case_id)
    run.timeout = timeout_seconds(definition)
    # A costly probe or monitor would make every check that shared its scan time out.
    apart = [run.digest] if purpose == CheckRun.Purpose.PROBE or is_monitor(definition) else []
    run.scan = digest([definition.sources[0].json_form(), run.timeout, *apart])
    return run


@transaction.atomic
def run_now(actor: Actor, wanted: Iterable[Check]) -> list[CheckRun]:
    actor.require_contributor("run checks", Scope.PROPOSE, Scope.INGEST)
    return request_runs(map(freeze, wanted), CheckRun.Purpose.MONITOR)


@transaction.atomic
def queue_due_checks() -> None:
    for_each(
        checks()
        .filter(due_at__lte=timezone.now())
        .select_for_update(skip_locked=True, of=["self"]),
        _queue,
    )


@transaction.atomic
def _queue(check: Check) -> None:
    if not spec_of(check.rule).is_runnable:
        note_silence(check)
        return
    if check.rule["kind"] == "monitor":  # Only a retry is asked for here. It has its own schedule.
        Monitor.objects.filter(listed_check=check).update(due_at=timezone.now())
        Check.objects.filter(pk=check.pk).update(due_at=None)
        return
    for definition in definitions_in_use([check])[check.name]:
        if all(run.case_id for run in _unfinished(definition.name, definition.digest())):
            request_runs([definition], CheckRun.Purpose.MONITOR)
    check.due_at = next_tick(timezone.now(), check.every) if check.every else None
    check.save(update_fields=["due_at"])


def run_again_within(name: str, delay: timedelta = RETRY_ERRORS_AFTER) -> None:
    """Have a check that errored tried again, whatever its schedule."""
    retry_at = timezone.now() + delay
    Check.objects.filter(Q(due_at=None) | Q(due_at__gt=retry_at), name=name).update(due_at=retry_at)


def next_tick(now: datetime, every: timedelta) -> datetime:
    """Ticks are counted from one origin, so checks on a table fall due together."""
    return now - (now - datetime(1970, 1, 1, tzinfo=UTC)) % every + every


def claimable_runs() -> QuerySet[CheckRun]:
    """Runs that wait, and those whose worker has died. Reading twice does no harm."""
    free = Q(status=CheckRun.Status.QUEUED) | Q(lease_until__lt=timezone.now())
    return CheckRun.objects.filter(free, finished_at=None)


def waiting_runs(lane: Lane) -> QuerySet[CheckRun]:
    if lane == "slow":
        return claimable_runs().filter(_IS_SLOW)
    return claimable_runs().filter(~_IS_SLOW, case__isnull=lane == "routine")


def waiting_scans(lane: Lane) -> list[str]:
    """The keys of the scans that have runs to claim, the longest waiting first."""
    runs = waiting_runs(lane).order_by("pk")
    return list(dict.fromkeys(runs.values_list("scan", flat=True)[:MAX_RUNS_CONSIDERED]))
