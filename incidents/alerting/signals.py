"""Turns failures and lasting errors into signals. A check opens one incident, however often."""

from collections import defaultdict
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from accounts.actors import WORKER
from approvals.cases.locks import lock_cases
from approvals.verification.baseline_runs import log_results_before_fix
from approvals.verification.edited_tests import successors_of_edited_tests
from catalog.models import Asset, Severity
from checks.kinds import spec_of
from checks.models import Check, CheckRun, ProofCheck
from checks.overdue import is_lasting_silence
from checks.selectors import checks, freeze, last_passed_at, runs_of
from core.locks import try_lock
from core.sweeps import for_each
from incidents import check_errors
from incidents.actions import SIGNALS_LOCK, add_signal, create_incident
from incidents.alerting import failure_groups
from incidents.alerting.monitor_signals import held_back, symptom_fields
from incidents.alerting.signal_moves import absorb
from incidents.diagnosis.context import LOOK_BACK
from incidents.models import Incident
from incidents.scope import title_for, update_scope
from incidents.selectors import open_incidents
from receipts import log
from receipts.proof import events
from receipts.proof.records import Symptom

# Checks that fall due together are grouped together, so that one storm is one page.
GATHER_FOR = timedelta(seconds=10)
# A row is stamped in its source some time before it reaches the warehouse.
LOADED_WITHIN = timedelta(hours=1)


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
        # Don't wait: a large import holds this lock for seconds, and the sweep has other work.
        if not try_lock(SIGNALS_LOCK):
            return []
        runs = list(waiting.order_by("pk"))
        held = {run.pk for run in held_back(runs)} if wait_for_others else set()
        if not (runs := [run for run in runs if run.pk not in held]):
            return []
        CheckRun.objects.filter(pk__in=[run.pk for run in runs]).update(awaits_signal=False)
        # A frequent check can fail several times before this runs. That is still one signal.
        return _signal(list({(run.digest, run.status): run for run in runs}.values()))


def _signal(runs: list[CheckRun]) -> list[int]:
    # Locked before anything is read, so that none ends between being chosen and being joined.
    still_open = open_incidents()
    by_name = still_open.filter(proof__name__in=[run.name for run in runs])
    is_recent = Q(signalled_at__gte=timezone.now() - failure_groups.DOWNSTREAM_WITHIN)
    by_time = still_open.filter(is_recent | ~Q(error_cause=""))
    lock_cases([*by_name.values_list("pk", flat=True), *by_time.values_list("pk", flat=True)])
    listed = checks().in_bulk([run.name for run in runs], field_name="name")
    runs = [run for run in runs if run.name in listed]  # A check may be removed while it runs.
    named: dict[Incident, list[CheckRun]] = defaultdict(list)
    # By whether the check is about the data, and then by asset.
    to_group: dict[bool, dict[int, list[CheckRun]]] = defaultdict(lambda: defaultdict(list))
    by_cause: dict[str, list[CheckRun]] = defaultdict(list)
    check_errors.clear_errors(runs, listed)
    # An edited dbt test is still the problem of the incident that knows it by its old key.
    successors = successors_of_edited_tests()
    for run in runs:
        check = listed[run.name]
        is_alarm = run.status in ("failed", "error") or is_lasting_silence(run)
        if not is_alarm or check.is_muted or run.name in successors or _is_superseded(run):
            continue
        if run.status != CheckRun.Status.FAILED:
            if not _is_a_new_lasting_error(run, check):
                continue
            if check_errors.is_missing_object(run):
                to_group[True][check.asset_id].append(run)
            else:
                by_cause[check_errors.cause_of(run)].append(run)
        elif incident := _incident_for(run):
            named[incident].append(run)
        elif run.definition == freeze(check):  # An old definition is run only for its incident.
            to_group[spec_of(check.rule).is_about_data][check.asset_id].append(run)
    touched = [i for i, its_runs in named.items() if _add(i, its_runs, listed)]

    @transaction.atomic
    def settle(failing: dict[int, list[CheckRun]], group: failure_groups.Group) -> None:
        root_first = sorted(group.new_assets, key=group.root.__ne__)
        touched.append(
            _open_or_join(group, [run for pk in root_first for run in failing[pk]], listed)
        )

    @transaction.atomic
    def settle_errors(cause: str) -> None:
        if incident := still_open.filter(error_cause=cause).order_by("pk").first():
            _add(incident, by_cause[cause], listed)
        else:
            incident = _open(None, by_cause[cause], listed)
            incident.error_cause = cause
            incident.save(update_fields=["error_cause"])
        touched.append(incident)

    for is_about_data, failing in to_group.items():
        groups = failure_groups.group(failing, is_about_data=is_about_data)
        for_each(groups, partial(settle, failing))
    for_each(by_cause, settle_errors)
    return sorted({incident.pk for incident in touched})


def _is_a_new_lasting_error(run: CheckRun, check: Check) -> bool:
    if run.definition != freeze(check):
        return False
    if not is_lasting_silence(run) and not check_errors.note_error(run, check):
        return False
    signalled = ProofCheck.objects.filter(name=run.name, is_signal=True, case__in=open_incidents())
    return not signalled.exists()


def _is_superseded(run: CheckRun) -> bool:
    """A slow or late run must not reopen what a later one has proved fixed."""
    passes = runs_of(run.definition).filter(status=CheckRun.Status.PASSED)
    return passes.filter(started_at__gt=run.started_at).exists()


def _incident_for(run: CheckRun) -> Incident | None:
    """The incident that this check raised, however it has been edited since, or that names it."""
    proof = ProofCheck.objects.filter(name=run.name, case__in=open_incidents())
    found = (
        proof.filter(Q(is_signal=True) | Q(digest=run.digest)).order_by("-is_signal", "pk").first()
    )
    return found.case.incident if found else None


def _open_or_join(
    group: failure_groups.Group, runs: list[CheckRun], listed: dict[str, Check]
) -> Incident:
    root = Asset.objects.get(pk=group.root)
    if not group.incidents:
        return _open(root, runs, listed)
    incident, *others = group.incidents
    for other in others:
        absorb(WORKER, other, incident)
    if incident.asset != root:
        incident.asset = root
        incident.save(update_fields=["asset"])
        log.append(incident.log_subject, WORKER.frozen(), events.Moved(asset=root.name))
    _add(incident, runs, listed)
    return incident


def _open(root: Asset | None, runs: list[CheckRun], listed: dict[str, Check]) -> Incident:
    """`root` is the asset that feeds all of theirs, if one does."""
    signals = [_as_signal(run, listed[run.name]) for run in runs]
    assets = list(dict.fromkeys(listed[run.name].asset for run in runs))
    severity = max((signal.severity for signal in signals), key=Severity.rank)
    title = title_for(signals, assets, root)
    incident = create_incident(WORKER, root or assets[0], title, severity, is_reported=False)
    _add_signals(incident, signals)
    return incident


def _add(incident: Incident, runs: list[CheckRun], listed: dict[str, Check]) -> bool:
    known = set(incident.proof.filter(is_signal=True).values_list("name", flat=True))
    new = [_as_signal(run, listed[run.name]) for run in runs if run.name not in known]
    measured = [run.name for run in runs if run.name in known and not run.is_relayed]
    if measured and CheckRun.objects.filter(name__in=measured, is_relayed=True).exists():
        log_results_before_fix(incident)  # It shows that the check sees what its alert saw.
    return _add_signals(incident, new)


def _add_signals(incident: Incident, signals: list[events.SignalReceived]) -> bool:
    added = [add_signal(WORKER, incident, signal) for signal in signals]
    if any(added):
        update_scope(incident)
    return any(added)


def _as_signal(run: CheckRun, check: Check) -> events.SignalReceived:
    rule = run.definition.rule
    shape, passed_at = spec_of(rule).failure_shape, last_passed_at(run.definition)
    past = runs_of(run.definition).order_by("started_at").values_list("started_at", flat=True)
    # It may have been failing for a while, muted or under an incident that was closed.
    failures = past.filter(status=CheckRun.Status.FAILED)
    failed_at = (failures.filter(started_at__gte=passed_at) if passed_at else failures).first()
    symptom = {
        "asset": check.asset.name,
        # The column of a freshness or volume check is its clock, and not what is wrong.
        "column": "" if shape in ("stale", "volume") else rule.get("column", ""),
        "shape": shape,
        "last_passed_at": passed_at,
        "failed_at": failed_at or run.started_at,
    }
    symptom |= symptom_fields(run, check.asset)
    if run.status != CheckRun.Status.FAILED:
        # It says nothing of the data, so no playbook for that check's failure may answer it.
        symptom |= {"column": "", "shape": "other"}
    return events.SignalReceived(
        definition=run.definition,
        measurement=run.measurement(),
        severity=check.severity,
        symptom=_with_plausible_start(Symptom.model_validate(symptom | run.profile)),
    )


def _with_plausible_start(symptom: Symptom) -> Symptom:
    """Drop a `began_at` that predates the last pass: rows can change without their timestamp."""
    passed = symptom.last_passed_at
    earliest = passed - LOADED_WITHIN if passed else symptom.failed_at - LOOK_BACK
    if symptom.began_at is None or earliest <= symptom.began_at <= symptom.failed_at:
        return symptom
    return symptom.model_copy(update={"began_at": None})
