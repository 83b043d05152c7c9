"""Rule 9: only measurements, begun after the last step ended, resolve an incident."""

from datetime import datetime

from django.db import transaction
from django.db.models import Max, Q, QuerySet

from accounts import settings_log
from accounts.actors import WORKER, Actor
from accounts.models import Scope
from approvals import access, autonomy, upkeep
from approvals.models import Proposal, Step
from conductor.endings import end_incident
from conductor.retests import request_checks
from core.errors import Invalid
from core.prepared import prepared
from incidents.checks.selectors import latest_runs
from incidents.models import CheckRun, Incident, Phase
from incidents.selectors import lock_open_incident
from receipts import log
from receipts.proof import events


@transaction.atomic
def check_again(actor: Actor, incident: Incident) -> None:
    """Run the incident's checks. With no step outstanding, passing them resolves it."""
    actor.require_contributor("run checks", Scope.PROPOSE)
    incident = lock_open_incident(incident.pk)
    settings_log.hold_still()
    proof = incident.proof_definitions()
    if not proof:
        raise Invalid(f"{incident} has no check. Name one in a proposal, or close it unverified.")
    proposal = upkeep.active_proposal(incident)
    is_under_way = proposal and any(step.is_unfinished for step in proposal.current_steps())
    grants = access.live_grants().filter(step__proposal__incident=incident)
    is_under_way = is_under_way or (not incident.is_alarm and grants.exists())
    if is_under_way or not log.story(incident.log_subject).passing_would_prove_something():
        request_checks(proof, CheckRun.Purpose.BASELINE, incident)
    elif incident.phase != Phase.VERIFYING:
        begin(actor, incident, proposal)


def begin(actor: Actor, incident: Incident, proposal: Proposal | None) -> None:
    wanted = incident.proof_definitions()
    event = events.VerificationStarted(checks=[check.name for check in wanted])
    entry = log.append(incident.log_subject, actor.frozen(), event)
    # Another machine's clock may be ahead of this one's.
    last_end = last_step_end(incident)
    incident.verifying_since = max(entry.at, last_end or entry.at)
    incident.phase = Phase.VERIFYING
    incident.save(update_fields=["verifying_since", "phase"])
    if proposal:
        upkeep.set_status(proposal, Proposal.Status.VERIFYING)
    if actor == WORKER:
        # A report that already counts is not worth a job.
        reported = latest_runs([each for each in wanted if not each.sources], last_end)
        passed = {digest for digest, run in reported.items() if run.passed}
        wanted = [each for each in wanted if each.digest() not in passed]
    request_checks(wanted, CheckRun.Purpose.VERIFICATION, incident)


def last_step_end(incident: Incident) -> datetime | None:
    its_own_or_an_undos = Q(proposal__incident=incident) | Q(proposal__undoes__incident=incident)
    started = Step.objects.filter(its_own_or_an_undos).exclude(started_at=None)
    ends = [started.aggregate(at=Max("ended_at"))["at"], incident.fixed_by_hand_at]
    return max(filter(None, ends), default=None)


def is_being_undone(incident: Incident) -> bool:
    """Until an undo has ended, nothing measured says what state the data will be left in."""
    return bool(_undos_under_way(incident.pk))


@prepared
def _undos_under_way(incident_id: int) -> QuerySet[Proposal]:
    return Proposal.objects.filter(undoes__incident=incident_id, is_undoing=True)


def conclude(incident: Incident, proposal: Proposal | None) -> None:
    """Give the verdict, once every check has run."""
    if incident.runs.filter(purpose=CheckRun.Purpose.VERIFICATION, finished_at=None).exists():
        return
    proof = incident.proof_definitions()
    # Another tool's report counts from the last step. Without a job that tests, it is waited for.
    last_end = last_step_end(incident)
    since = max(filter(None, [incident.verifying_since, last_end]), default=None)
    found = latest_runs([each for each in proof if each.sources], since)
    found |= latest_runs([each for each in proof if not each.sources], last_end)
    latest = [found.get(definition.digest()) for definition in proof]
    if missing := [each for each, run in zip(proof, latest, strict=True) if run is None]:
        request_checks(missing, CheckRun.Purpose.VERIFICATION, incident)
        return
    measurements = [run.measurement() for run in latest if run]
    story = log.story(incident.log_subject)
    all_passed = {each.status for each in measurements} == {"passed"}
    passed = all_passed and story.passing_would_prove_something()
    event = events.Verified(passed=passed, measurements=measurements)
    log.append(incident.log_subject, WORKER.frozen(), event)
    if passed:
        end_incident(WORKER, incident, "verified" if story.was_fixed() else "recovered")
        return
    # Those of a withdrawn proposal too, or withdrawing would keep a bad class open.
    ran = Step.objects.filter(proposal__incident=incident, is_undone=False).exclude(started_at=None)
    ran.update(failed_verification=True)
    autonomy.close_classes_of(list(ran), f"The verification of {incident} failed.")
    if proposal:
        upkeep.set_status(proposal, Proposal.Status.VERIFICATION_FAILED)
    else:
        incident.phase = Phase.NEEDS_FIX
        incident.save(update_fields=["phase"])


def has_come_back(incident: Incident) -> bool:
    """Whether later runs suggest that verifying would pass now."""
    proof = incident.proof_definitions()
    found = latest_runs(proof)
    runs = [found.get(check.digest()) for check in proof]
    all_passed = {run and run.status for run in runs} == {"passed"}
    return all_passed and log.story(incident.log_subject).passing_would_prove_something()
