"""Proposing a playbook's fix, from L2 up. Only at L4 can that fix start without a person."""

import re

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actors import WORKER, Actor
from approvals.execution import stop
from approvals.proposals import submission
from approvals.proposals.drafts import ProposalDraft
from approvals.proposals.previews import preview_steps
from approvals.step_kind import StepDraft
from catalog.models import AssetChange, Level
from core.errors import SpellbookError
from core.schemas import parse
from core.sweeps import for_each
from incidents.drafting.proposer import request_drafting
from incidents.models import Incident, Playbook
from incidents.playbooks import built_in
from incidents.playbooks.setup import PlaybookSpec
from incidents.selectors import incident_by_id, lock_incident
from receipts import log
from receipts.proof import events
from receipts.proof.case_history import CaseHistory


def waiting() -> QuerySet[Incident]:
    """Incidents with a new diagnosis. None while the stop is on."""
    found = Incident.objects.filter(awaits_playbook=True)
    return found.none() if stop.current() else found


def run_playbooks() -> None:
    for_each(waiting().values_list("pk", flat=True), _run_playbook)


def _run_playbook(incident_id: int) -> None:
    incident = incident_by_id(incident_id)
    history = log.history(incident.log_subject)
    # A playbook proposes once per incident. After a denial or failure, people take over.
    is_untouched = incident.is_open and not incident.proposals.exists()
    is_allowed = incident.asset.governing_domain.level >= Level.PROPOSE
    if is_untouched and is_allowed and (spec := _matching(incident, history)):
        actor = Actor("worker", system_name=f"The playbook {spec.name}")
        try:
            draft = _draft(spec, incident, history)
            previews = preview_steps(actor, draft)
            with transaction.atomic():
                if not lock_incident(incident_id).proposals.exists():
                    submission.propose_previewed(actor, incident, draft, previews)
        except SpellbookError as error:
            _note_refusal(incident, events.PlaybookRefused(playbook=spec.name, reason=str(error)))
    # Clear the flag last, so that another worker retries if this one dies.
    with transaction.atomic():
        lock_incident(incident_id)
        latest = log.history(incident.log_subject).last(events.Diagnosed)
        if latest == history.last(events.Diagnosed):
            Incident.objects.filter(pk=incident_id).update(awaits_playbook=False)
            if is_untouched:
                request_drafting(incident)


@transaction.atomic
def _note_refusal(incident: Incident, event: events.PlaybookRefused) -> None:
    is_open = lock_incident(incident.pk).is_open
    last = log.history(incident.log_subject).last(events.PlaybookRefused)
    if is_open and (last is None or last.event != event):
        log.append(incident.log_subject, WORKER.frozen(), event)


def _matching(incident: Incident, history: CaseHistory) -> PlaybookSpec | None:
    """The first that fits, in the order in which they were listed."""
    names = [incident.asset.name, *incident.asset.aliases.values_list("name", flat=True)]
    shapes = {symptom.shape for symptom in history.symptoms()}
    cause = history.diagnosed_cause()
    change = AssetChange.objects.filter(pk=cause.change).first() if cause and cause.change else None
    for stored in Playbook.objects.order_by("pk").values_list("spec", flat=True):
        spec = PlaybookSpec.model_validate(stored)
        patterns = [re.escape(pattern).replace(r"\*", ".*") for pattern in spec.assets]
        is_sure = cause and cause.confidence in ("likely", spec.confidence)
        if (
            not spec.retired
            and any(re.fullmatch(pattern, name) for pattern in patterns for name in names)
            and (shapes.intersection(spec.symptom) if spec.symptom else shapes != {"cost"})
            and (not spec.change or (change and change.kind in spec.change and is_sure))
        ):
            return spec
    return None


def _draft(spec: PlaybookSpec, incident: Incident, history: CaseHistory) -> ProposalDraft:
    symptoms = history.symptoms()
    beginnings = [each.began_at or each.last_passed_at or each.failed_at for each in symptoms]
    since, now = min(beginnings, default=incident.opened_at), timezone.now()
    own = spec.filled_steps(
        {
            "{since}": since.isoformat(timespec="seconds"),
            "{now}": now.isoformat(timespec="seconds"),
            "{asset}": incident.asset.name,
        }
    )
    holds = built_in.holds(incident) if "holds" in spec.include else []
    # A hold where only people may propose must not cost the incident its fix.
    allowed = [h for h in holds if h.named_asset().governing_domain.level >= Level.PROPOSE]
    steps: list[StepDraft] = [*allowed, *own]
    if "rebuild" in spec.include:
        fixes = [step.key for step in own if step.kind != "hold"]
        steps += built_in.rebuild_all(incident, after=fixes, own=own)
    cause = history.diagnosed_cause()
    return parse(
        ProposalDraft,
        {
            "cause": spec.cause or (cause.title if cause else incident.title),
            "evidence": cause.supporting[:20] if cause else [],
            "checks": spec.checks,
            "steps": steps,
        },
    )
