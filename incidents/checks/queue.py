"""Asking for runs. A run is a row first, so losing Redis loses none."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.actors import Actor
from accounts.models import Scope
from core.sweeps import for_each
from core.wake import wake
from incidents.checks.selectors import checks, definitions_in_use, freeze, runs_of, timeout_seconds
from incidents.models import Check, CheckRun, Incident
from receipts.proof.encoding import digest
from receipts.proof.records import CheckDefinition


def request_runs(
    definitions: Iterable[CheckDefinition],
    purpose: CheckRun.Purpose,
    incident: Incident | None = None,
) -> list[CheckRun]:
    """Queue a run of each, unless the same one is already waiting or only another tool runs it."""
    runs = []
    for definition in (each for each in definitions if each.sources):
        waiting = runs_of(definition).filter(
            status=CheckRun.Status.QUEUED, finished_at=None, purpose=purpose, incident=incident
        )
        timeout = timeout_seconds(definition)
        # A costly probe would make every check that shared its scan time out.
        apart = [definition.digest()] if purpose == CheckRun.Purpose.PROBE else []
        run = waiting.first() or CheckRun.objects.create(
            **CheckRun.fields_for(definition),
            purpose=purpose,
            incident=incident,
            timeout=timeout,
            scan=digest([definition.sources[0].json_form(), timeout, *apart]),
        )
        runs.append(run)
    if runs:
        wake()
    return runs


@transaction.atomic
def run_now(actor: Actor, wanted: Iterable[Check]) -> list[CheckRun]:
    actor.require_contributor("run checks", Scope.PROPOSE, Scope.INGEST)
    return request_runs(map(freeze, wanted), CheckRun.Purpose.MONITOR)


@transaction.atomic
def queue_due_checks() -> None:
    now = timezone.now()
    due = checks().filter(due_at__lte=now).select_for_update(skip_locked=True, of=["self"])
    for_each(due, _queue)


@transaction.atomic
def _queue(check: Check) -> None:
    for definition in definitions_in_use([check])[check.name]:
        if not runs_of(definition).filter(finished_at=None, incident=None).exists():
            request_runs([definition], CheckRun.Purpose.MONITOR)
    check.due_at = _next_tick(timezone.now(), check.every) if check.every else None
    check.save(update_fields=["due_at"])


def _next_tick(now: datetime, every: timedelta) -> datetime:
    """Ticks are counted from one origin, so checks on a table fall due together."""
    return now - (now - datetime(1970, 1, 1, tzinfo=UTC)) % every + every


def claimable_runs() -> QuerySet[CheckRun]:
    """Runs that wait, and those whose worker has died. Reading twice does no harm."""
    free = Q(status=CheckRun.Status.QUEUED) | Q(lease_until__lt=timezone.now())
    return CheckRun.objects.filter(free, finished_at=None)
