"""Keeps each open incident's diagnosis current, from L1 up."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from accounts.actors import WORKER
from catalog import lineage
from catalog.models import Change, Level
from catalog.selectors import asset_by_name
from core.prepared import prepared, update
from core.sweeps import for_each
from incidents.diagnosis.precedents import precedents
from incidents.diagnosis.ranking import rank
from incidents.models import Incident, Phase
from incidents.selectors import lock_incident, open_alarms
from receipts import log
from receipts.proof import events
from receipts.proof.records import Symptom


def diagnose_incidents() -> None:
    for_each(_due(), diagnose)


@prepared
def _due() -> QuerySet[Incident, int]:
    # Evidence can arrive late. Once a fix is proposed, new changes are more likely that fix.
    newer = Change.objects.filter(pk__gt=OuterRef("changes_seen"))
    due = Q(needs_diagnosis=True) | Q(Exists(newer), phase=Phase.NEEDS_FIX)
    return open_alarms().filter(due).values_list("pk", flat=True)


@prepared
def _newest_change() -> QuerySet[Change, int]:
    return Change.objects.order_by("-pk").values_list("pk", flat=True)[:1]


@prepared
def _changed_above(asset_ids: list[int], seen: int) -> QuerySet[Change, int]:
    above = lineage.reachable(asset_ids, is_upstream=True)
    return Change.objects.filter(asset__in=above, pk__gt=seen).values_list("pk", flat=True)[:1]


@transaction.atomic
def diagnose(incident_id: int) -> None:
    incident = lock_incident(incident_id)
    is_asked, seen = incident.needs_diagnosis, incident.changes_seen
    incident.needs_diagnosis, incident.changes_seen = False, max(_newest_change(), default=0)
    update(incident, "needs_diagnosis", "changes_seen")
    if not incident.is_open or incident.asset.governing_domain.level < Level.OBSERVE:
        return
    story = log.story(incident.log_subject)
    reported = Symptom(asset=incident.asset.name, shape="other", failed_at=incident.opened_at)
    symptoms = [told.event.symptom for told in story.signals()] or [reported]
    if not is_asked and not _changed_above([asset_by_name(s.asset).pk for s in symptoms], seen):
        return
    causes = rank(symptoms)
    event = events.Diagnosed(causes=causes, precedents=precedents(incident, symptoms, causes))
    last = story.last(events.Diagnosed)
    if last is None or last.event != event:
        log.append(incident.log_subject, WORKER.frozen(), event)
        incident.awaits_playbook = True
        update(incident, "awaits_playbook")
