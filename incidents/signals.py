"""Turns failed runs into signals on incidents. A check opens one, however often it fails."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from accounts.actors import WORKER
from catalog.models import Asset, Severity
from core.locks import lock
from core.text import LINE_LIMIT, counted, shorten
from incidents import grouping
from incidents.actions import add_signal, attach_context, create_incident
from incidents.checks.kinds import spec_of
from incidents.checks.selectors import checks, latest_runs, runs_of
from incidents.merging import SIGNALS_LOCK, absorb
from incidents.models import Check, CheckRun, Incident
from incidents.selectors import lock_incidents
from receipts.proof import events
from receipts.proof.records import Symptom

# Checks that fall due together are grouped together, so that one storm is one page.
GATHER_FOR = timedelta(seconds=10)


def raise_signals(*, wait_for_others: bool = True) -> list[int]:
    """Return the incidents that were opened or joined."""
    waiting = CheckRun.objects.filter(awaits_signal=True)
    if not waiting.exists():
        return []
    others = CheckRun.objects.filter(finished_at=None, purpose=CheckRun.Purpose.MONITOR)
    overdue = waiting.filter(finished_at__lte=timezone.now() - GATHER_FOR)
    if wait_for_others and others.exists() and not overdue.exists():
        return []
    with transaction.atomic():
        lock(SIGNALS_LOCK)
        runs = list(waiting.order_by("pk"))
        CheckRun.objects.filter(pk__in=[run.pk for run in runs]).update(awaits_signal=False)
        return _signal(runs)


def _signal(runs: list[CheckRun]) -> list[int]:
    # Locked before anything is read, so that none ends between being chosen and being joined.
    still_open = Incident.objects.filter(status=Incident.Status.OPEN)
    by_name = still_open.filter(proof__name__in=[run.name for run in runs])
    by_time = still_open.filter(signalled_at__gte=timezone.now() - grouping.DOWNSTREAM_WITHIN)
    lock_incidents([*by_name.values_list("pk", flat=True), *by_time.values_list("pk", flat=True)])
    listed = checks().in_bulk([run.name for run in runs], field_name="name")
    # A slow or late run must not reopen what a later one has proved fixed.
    latest = latest_runs([run.definition for run in runs])
    named: dict[Incident, list[CheckRun]] = defaultdict(list)
    loose: dict[int, list[CheckRun]] = defaultdict(list)
    for run in runs:
        check = listed[run.name]
        if latest.get(run.digest) != run or check.is_muted:
            continue
        watching = still_open.filter(proof__name=run.name).order_by("-proof__is_signal", "pk")
        (named[incident] if (incident := watching.first()) else loose[check.asset_id]).append(run)
    touched = [i for i, its_runs in named.items() if _add(i, its_runs, listed)]
    for each in grouping.group(set(loose)) if loose else []:
        its_runs = [
            run for pk in sorted(each.new_assets, key=each.root.__ne__) for run in loose[pk]
        ]
        touched.append(_settle(each, its_runs, listed))
    return sorted({incident.pk for incident in touched})


def _settle(group: grouping.Group, runs: list[CheckRun], listed: dict[str, Check]) -> Incident:
    root = Asset.objects.get(pk=group.root)
    if not group.incidents:
        severity = max((listed[run.name].severity for run in runs), key=Severity.rank)
        incident = create_incident(WORKER, root, _title(root, runs), severity)
    else:
        incident, *others = group.incidents
        for other in others:
            absorb(WORKER, other, incident)
        if incident.asset != root:
            incident.asset = root
            incident.save(update_fields=["asset"])
            attach_context(incident)
    _add(incident, runs, listed)
    return incident


def _add(incident: Incident, runs: list[CheckRun], listed: dict[str, Check]) -> bool:
    known = set(incident.proof.filter(is_signal=True).values_list("name", flat=True))
    added = [
        add_signal(WORKER, incident, _as_signal(run, listed[run.name]))
        for run in runs
        if run.name not in known
    ]
    return any(added)


def _as_signal(run: CheckRun, check: Check) -> events.SignalReceived:
    spec, rule = spec_of(run.definition.rule), run.definition.rule
    last_pass = (
        runs_of(run.definition).filter(status=CheckRun.Status.PASSED).order_by("-started_at")
    )
    # The column of a freshness or volume check is its clock, and not what is wrong.
    is_about_rows = rule.get("fails_as", spec.shape) in ("stale", "volume")
    symptom = {
        "asset": check.asset.name,
        "column": "" if is_about_rows else rule.get("column", ""),
        "shape": rule.get("fails_as", spec.shape),
        "last_passed_at": last_pass.values_list("started_at", flat=True).first(),
        "failed_at": run.started_at,
    }
    return events.SignalReceived(
        definition=run.definition,
        measurement=run.measurement(),
        severity=check.severity,
        symptom=Symptom.model_validate(symptom | run.profile),
    )


def _title(root: Asset, runs: list[CheckRun]) -> str:
    first = runs[0].definition
    if len(runs) > 1:
        is_one_asset = {run.definition.asset for run in runs} == {root.name}
        place = f"on {root}" if is_one_asset else f"from {root} down"
        title = f"{counted(len(runs), 'check')} are failing {place}"
    else:
        title = f"{first.label} is failing on {first.asset}"
    return shorten(title, LINE_LIMIT)
