"""Finds the incidents that can move, and moves each as far as it will go."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals import upkeep
from approvals.models import Proposal
from approvals.undoing import ended_undos, note_undone
from conductor import dispatch, planned, verification
from core.sweeps import for_each
from incidents.models import CheckRun, Incident, Phase, ProofCheck
from incidents.selectors import lock_incident

# Also catches what no row announces, such as the end of someone's absence.
LOOK_AT_LEAST_EVERY = timedelta(seconds=60)
# What a person reported may be more than its checks can see, so a person says when to verify.
_WAITING_FOR_CHECKS = Q(phase=Phase.VERIFICATION_FAILED) | Q(
    Q(opened_by_check=True) | ~Q(fixed_by_hand_at=None), phase=Phase.NEEDS_FIX
)


def advance_incidents() -> None:
    due = Q(due_at__lte=timezone.now()) | ~Q(settings_seen=settings_log.version())
    proposals = Proposal.objects.filter(due, is_active=True).order_by("due_at")
    withdrawn = Q(phase=Phase.NEEDS_FIX) & ~Q(kind=Incident.Kind.INCIDENT)
    verifying = Incident.objects.filter(Q(phase=Phase.VERIFYING) | withdrawn)
    ids = [
        *proposals.values_list("incident_id", flat=True),
        *verifying.values_list("pk", flat=True),
        *_passing_again(),
    ]
    for_each(dict.fromkeys(ids), advance)
    for_each(ended_undos(), note_undone)


def _passing_again() -> list[int]:
    runs = CheckRun.objects.filter(name=OuterRef("name"), digest=OuterRef("digest"))
    latest = runs.exclude(finished_at=None).order_by("-started_at", "-pk").values("status")[:1]
    proof = ProofCheck.objects.filter(incident=OuterRef("pk"))
    not_passing = proof.annotate(latest=Subquery(latest)).filter(
        Q(latest=None) | ~Q(latest=CheckRun.Status.PASSED)
    )
    waiting = Incident.objects.filter(Exists(proof), _WAITING_FOR_CHECKS)
    return list(waiting.exclude(Exists(not_passing)).values_list("pk", flat=True))


@transaction.atomic
def advance(incident_id: int) -> None:
    incident = lock_incident(incident_id)
    if not incident.is_open:
        return
    settings_log.hold_still()
    proposal = upkeep.active_proposal(incident)
    if proposal:
        _advance_proposal(proposal)
    if verification.is_being_undone(incident):
        return
    if not incident.is_alarm:
        planned.conclude(incident, proposal)
    elif proposal and proposal.is_carried_out():
        verification.begin(WORKER, incident, proposal)
    is_waiting = Incident.objects.filter(_WAITING_FOR_CHECKS, pk=incident.pk).exists()
    if is_waiting and verification.has_come_back(incident):
        verification.begin(WORKER, incident, proposal)
    if incident.phase == Phase.VERIFYING:
        verification.conclude(incident, proposal)


def _advance_proposal(proposal: Proposal) -> None:
    upkeep.reconcile_as_worker(proposal)
    held_up = dispatch.start_ready_steps(proposal)
    now = timezone.now()
    proposal.due_at = (
        now if held_up else min([now + LOOK_AT_LEAST_EVERY, *upkeep.deadlines(proposal)])
    )
    proposal.settings_seen = settings_log.version()
    proposal.save(update_fields=["due_at", "settings_seen"])
