"""A failing check opens one incident, however often it fails."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from accounts.actors import WORKER
from catalog.models import Severity
from core.locks import lock
from core.text import LINE_LIMIT, shorten
from incidents.actions import create_incident
from incidents.checks.selectors import check_by_name, latest_run
from incidents.models import Check, CheckRun, Incident, ProofCheck
from incidents.selectors import lock_incident
from receipts import log
from receipts.proof import events

# Checks on one asset that start failing this close together are taken as one problem.
JOIN_WITHIN = timedelta(hours=1)


def raise_signal(run: CheckRun) -> None:
    """Call inside the transaction that stores the failed run."""
    check = check_by_name(run.name)
    lock(f"signals:{check.asset_id}")
    candidate = _incident_to_join(check)
    incident = lock_incident(candidate.pk) if candidate else None
    # Read after the lock: a slow run must not reopen what a later one has just proved fixed.
    if latest_run(run.definition) != run:
        return
    if incident is None or not incident.is_open:
        incident = create_incident(WORKER, check.asset, _title(check, run), check.severity)
    proof, _ = incident.proof.get_or_create(
        name=run.name, defaults=ProofCheck.fields_for(run.definition)
    )
    if proof.is_signal or proof.digest != run.digest:
        return
    proof.is_signal = proof.is_binding = True
    proof.save()
    incident.severity = max(incident.severity, check.severity, key=Severity.rank)
    incident.save(update_fields=["severity"])
    event = events.SignalReceived(definition=run.definition, measurement=run.measurement())
    log.append(incident.log_subject, WORKER.frozen(), event)


def _incident_to_join(check: Check) -> Incident | None:
    still_open = Incident.objects.filter(status=Incident.Status.OPEN)
    # Never by time into a person's incident: this check passing again says nothing about theirs.
    recent = Q(asset=check.asset, opened_at__gte=timezone.now() - JOIN_WITHIN, opened_by_check=True)
    return (
        still_open.filter(proof__name=check.name).order_by("-proof__is_signal", "pk").first()
        or still_open.filter(recent).last()
    )


def _title(check: Check, run: CheckRun) -> str:
    return shorten(f"{check.name} is failing on {run.definition.asset}", LINE_LIMIT)
