"""Keeps each open incident's diagnosis current, from L1 up."""

import time
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals.models import Progress
from catalog import lineage
from catalog.imports import import_log
from catalog.models import AssetChange, Level
from catalog.selectors import asset_by_name
from core.sql import execute
from core.sweeps import for_each
from incidents.diagnosis.commit_trials import queue_trials
from incidents.diagnosis.commits import trials_in
from incidents.diagnosis.context import symptoms_of
from incidents.diagnosis.precedents import precedents
from incidents.diagnosis.rank_causes import rank
from incidents.diagnosis.upstream import measuring
from incidents.models import Incident
from incidents.scope import update_scope
from incidents.selectors import lock_incident, open_incidents
from receipts import log
from receipts.proof import events
from receipts.proof.records import Symptom

# So that the first cause that people read is a measured one.
WAIT_FOR_MEASURING = timedelta(seconds=30)
# A number that grows with every recorded change and lineage edit. The newest id alone would miss a
# change that commits late, so the last 1,000 are counted, as are imports' log entries.
_CATALOG_VERSION = """
    SELECT (SELECT coalesce(max(number), 0) FROM receipts_entry WHERE subject = %s)
        + (SELECT coalesce(max(number), 0) FROM receipts_entry WHERE subject = %s)
        + newest + (SELECT count(*) FROM catalog_change WHERE id BETWEEN newest - 1000 AND newest)
    FROM (SELECT coalesce(max(id), 0) AS newest FROM catalog_change) changes
"""


def diagnose_incidents() -> None:
    def diagnose_once_measured(incident_id: int) -> None:
        diagnose(incident_id, may_wait=True)

    for_each(_due(_catalog_version()), diagnose_once_measured)


def diagnose_now(incident_ids: list[int]) -> None:
    """Measure upstream and diagnose, without the workers. No transaction may be open."""
    for pk in incident_ids:
        diagnose(pk, may_wait=True)
    pending = measuring.waiting().filter(pk__in=incident_ids)
    while pending.exists():
        if not measuring.measure_next(pending):
            time.sleep(0.2)  # A worker has it.
    for pk in incident_ids:
        diagnose(pk)


def _is_worth_waiting(incident: Incident) -> bool:
    return (incident.signalled_at or incident.opened_at) > timezone.now() - WAIT_FOR_MEASURING


def _catalog_version() -> int:
    return int(execute(_CATALOG_VERSION, import_log.SUBJECT, settings_log.SUBJECT)[0][0])


def _due(catalog_version: int) -> QuerySet[Incident, int]:
    # Evidence can arrive late. Once a fix is proposed, new changes are more likely that fix.
    is_stale = Q(progress=Progress.NEEDS_FIX) & ~Q(catalog_seen=catalog_version)
    is_waiting = Q(needs_measuring=True, signalled_at__gt=timezone.now() - WAIT_FOR_MEASURING)
    due = open_incidents().filter(Q(needs_diagnosis=True) | is_stale).exclude(is_waiting)
    return due.values_list("pk", flat=True)


def _changes_above(symptoms: list[Symptom]) -> int:
    failing = [asset_by_name(name).pk for name in {each.asset for each in symptoms}]
    changes = AssetChange.objects.filter(asset__in=lineage.reachable(failing, is_upstream=True))
    # A change to the code can later become known as built, or as committed.
    total = Sum("pk", default=0) + Count("code__build") + Count("code__commit")
    return int(changes.aggregate(total=total)["total"])


@transaction.atomic
def diagnose(incident_id: int, *, may_wait: bool = False) -> None:
    """With `may_wait`, it is put off for a moment if the tables upstream are to be measured."""
    incident = lock_incident(incident_id)
    is_asked = incident.needs_diagnosis
    incident.needs_diagnosis, incident.catalog_seen = False, _catalog_version()
    incident.save(update_fields=["needs_diagnosis", "catalog_seen"])
    if not incident.is_open or all(each.level < Level.OBSERVE for each in incident.domains()):
        return
    history = log.history(incident.log_subject)
    symptoms = symptoms_of(incident, history)
    if not symptoms:
        return
    if measuring.request(incident, symptoms) and _is_worth_waiting(incident) and may_wait:
        Incident.objects.filter(pk=incident.pk).update(needs_diagnosis=True)
        return
    seen, incident.changes_seen = incident.changes_seen, _changes_above(symptoms)
    if not is_asked and seen == incident.changes_seen:
        return
    incident.save(update_fields=["changes_seen"])
    # Checks that cannot run show no damage, so there is none to trace or for a playbook to repair.
    origins = measuring.origins_of(incident)
    causes = [] if incident.error_cause else rank(symptoms, trials_in(history), origins)
    event = events.Diagnosed(causes=causes, precedents=precedents(incident, symptoms, causes))
    if history.diagnosis() != event:
        log.append(incident.log_subject, WORKER.frozen(), event)
        incident.awaits_playbook = not incident.error_cause
        incident.save(update_fields=["awaits_playbook"])
    if any(cause.commit for cause in causes):
        queue_trials(incident)
    update_scope(incident)
