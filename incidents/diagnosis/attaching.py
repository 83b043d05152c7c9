"""Keeps each open incident's diagnosis current, from L1 up."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from accounts.actors import WORKER
from catalog.models import Change, Level
from core.sweeps import for_each
from incidents.diagnosis.precedents import precedents
from incidents.diagnosis.ranking import rank
from incidents.models import Phase
from incidents.selectors import lock_incident, open_alarms
from receipts import log
from receipts.proof import events
from receipts.proof.records import Symptom


def diagnose_incidents() -> None:
    # Evidence can arrive late. Once a fix is proposed, new changes are more likely that fix.
    newer = Change.objects.filter(pk__gt=OuterRef("changes_seen"))
    due = Q(needs_diagnosis=True) | Q(Exists(newer), phase=Phase.NEEDS_FIX)
    for_each(open_alarms().filter(due).values_list("pk", flat=True), diagnose)


@transaction.atomic
def diagnose(incident_id: int) -> None:
    incident = lock_incident(incident_id)
    incident.needs_diagnosis = False
    incident.changes_seen = Change.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    incident.save(update_fields=["needs_diagnosis", "changes_seen"])
    if not incident.is_open or incident.asset.governing_domain.level < Level.OBSERVE:
        return
    story = log.story(incident.log_subject)
    reported = Symptom(asset=incident.asset.name, shape="other", failed_at=incident.opened_at)
    symptoms = [told.event.symptom for told in story.signals()] or [reported]
    causes = rank(symptoms)
    event = events.Diagnosed(causes=causes, precedents=precedents(incident, symptoms, causes))
    last = story.last(events.Diagnosed)
    if last is None or last.event != event:
        log.append(incident.log_subject, WORKER.frozen(), event)
        incident.awaits_playbook = True
        incident.save(update_fields=["awaits_playbook"])
