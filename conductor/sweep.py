"""Finds the incidents that can move, and moves each as far as it will go."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals import upkeep
from approvals.models import Proposal
from conductor import dispatch, verification
from core.sweeps import for_each
from incidents.models import CheckRun, Incident, Phase, ProofCheck
from incidents.selectors import lock_incident

# Also catches what no row announces, such as the end of someone's absence.
LOOK_AT_LEAST_EVERY = timedelta(seconds=60)
_WAITING_FOR_CHECKS = [Phase.NEEDS_FIX, Phase.VERIFICATION_FAILED]


def advance_incidents() -> None:
    due = Q(due_at__lte=timezone.now()) | ~Q(settings_seen=settings_log.version())
    proposals = Proposal.objects.filter(due, is_active=True).order_by("due_at")
    verifying = Incident.objects.filter(phase=Phase.VERIFYING)
    ids = [
        *proposals.values_list("incident_id", flat=True),
        *verifying.values_list("pk", flat=True),
        *_passing_again(),
    ]
    for_each(dict.fromkeys(ids), advance)


def _passing_again() -> list[int]:
    runs = CheckRun.objects.filter(name=OuterRef("name"), digest=OuterRef("digest"))
    latest = runs.exclude(finished_at=None).order_by("-started_at", "-pk").values("status")[:1]
    proof = ProofCheck.objects.filter(incident=OuterRef("pk"))
    not_passing = proof.annotate(latest=Subquery(latest)).filter(
        Q(latest=None) | ~Q(latest=CheckRun.Status.PASSED)
    )
    waiting = Incident.objects.filter(Exists(proof), phase__in=_WAITING_FOR_CHECKS).exclude(
        phase=Phase.NEEDS_FIX, opened_by_check=False
    )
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
    # What a person reported may be more than its checks can see, so a person says when to verify.
    is_ours_to_end = incident.opened_by_check or proposal is not None
    if (
        incident.phase in _WAITING_FOR_CHECKS
        and is_ours_to_end
        and verification.has_come_back(incident)
    ):
        verification.begin(WORKER, incident, proposal)
    if incident.phase == Phase.VERIFYING:
        verification.conclude(incident, proposal)


def _advance_proposal(proposal: Proposal) -> None:
    upkeep.reconcile_as_worker(proposal)
    held_up = dispatch.start_ready_steps(proposal)
    finished = not any(step.is_unfinished for step in proposal.current_steps())
    if finished and proposal.status == Proposal.Status.RUNNING:
        verification.begin(WORKER, proposal.incident, proposal)
    now = timezone.now()
    proposal.due_at = (
        now if held_up else min([now + LOOK_AT_LEAST_EVERY, *upkeep.deadlines(proposal)])
    )
    proposal.settings_seen = settings_log.version()
    proposal.save(update_fields=["due_at", "settings_seen"])
