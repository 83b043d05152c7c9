"""Starting the steps that are ready. The caller has locked and reconciled the proposal."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from accounts import settings_log
from accounts.actors import WORKER
from approvals.check_requests import reported_gate_lifetime, request_checks
from approvals.execution import auto_approval, step_log, stop
from approvals.models import Proposal, Step
from approvals.proposals import content, levels, reconciliation, withheld
from approvals.requests import eligibility, requirements
from approvals.selectors import steps_under_way
from approvals.step_kind import kinds_without_locks
from approvals.verification.before_fix import measure_before
from checks.kinds import spec_of
from checks.models import CheckRun
from checks.selectors import states
from core.locks import try_lock
from core.text import counted, listing
from receipts import log
from receipts.proof import events
from receipts.proof.records import AutoApproval, Measurement

# A gate's result is used for this long. Then it is measured again.
GATE_LIFETIME = timedelta(seconds=30)
STOPPED = "The stop is on."
_START_FIELDS = ["status", "started_at", "held_up_by", "is_ready", "attempt", "domains_then"]


class HeldUp(Exception):
    """The step is approved and next in line, but something else has to happen first."""


def start_ready_steps(
    proposal: Proposal, reconciled: list[Step], claiming: int | None = None
) -> None:
    """Start each step whose turn it is, or note what holds it up.

    A step that Spellbook runs is only marked ready, unless it is the one that the caller is
    `claiming` to run at once. So none waits in a queue between its guards and its outside call.
    """
    current = {step.key: step for step in reconciled}
    for step in current.values():
        if step.status != Step.Status.WAITING:
            continue
        earlier = [current[key] for key in step.content.after]
        is_next = all(each.status == Step.Status.DONE for each in earlier)
        if not (is_next or step.held_up_by or step.is_ready):
            continue
        step.held_up_by, step.is_ready = "", False
        if is_next and _is_cleared(proposal, step):
            try:
                _start(step, earlier, is_claimed=step.pk == claiming)
            except HeldUp as obstacle:
                step.held_up_by = str(obstacle)
        step.save(update_fields=_START_FIELDS)


def _is_cleared(proposal: Proposal, step: Step) -> bool:
    if proposal.case.behaviour.is_after_the_fact:
        return False
    # A hold starts on its own approval. Anything else waits until every step has its own.
    in_turn = step.is_hold or proposal.status == Proposal.Status.RUNNING
    is_due = in_turn and step.needs_nobody_more()
    return is_due and (step.is_found_up_to_date or content.is_up_to_date(step))


def _start(step: Step, earlier: list[Step], *, is_claimed: bool) -> None:
    if stop.current():
        raise HeldUp(STOPPED)
    if step.is_automatic and (reason := levels.why_not_run(step.touched)):
        raise HeldUp(reason)
    gates = _passed_gates(step, earlier)
    if not step.is_hold:
        if reason := measure_before(step):
            raise HeldUp(reason)
        if step.draft.locks_targets:
            _lock_targets(step)
    if step.is_automatic and not is_claimed:
        step.is_ready = True
        return
    # Only now, and asked again, so that pulling the stop waits for nothing but a start's commit.
    stop.lock_shared()
    if stop.current():
        raise HeldUp(STOPPED)
    unasked = _grounds_for_auto_approval(step) if step.is_unasked else None
    case, live = step.proposal.case, step.live_requirements()
    step.attempt = step.runner.attempt_id(step) if step.is_automatic else ""
    event = events.StepStarted(
        step=withheld.facts_at_start(step),
        seats=[requirement.frozen() for requirement in live],
        eligible=[requirements.approval(requirement).approver.identity() for requirement in live],
        gates=gates,
        handed_to=[]
        if step.is_automatic
        else [each.identity() for each in eligibility.doers(step)],
        attempt=step.attempt,
        unasked=unasked,
        settings_version=settings_log.version(),
    )
    entry = log.append(case.log_subject, WORKER.frozen(), event)
    if any(
        requirement.valid_until is None or requirement.valid_until < entry.at
        for requirement in live
    ):
        raise RuntimeError("An approval lapsed during dispatch. The next sweep asks for it again.")
    step.status, step.started_at = Step.Status.RUNNING, entry.at
    step.domains_then = event.step.domains
    case.proof.update(is_binding=True)


def _grounds_for_auto_approval(step: Step) -> AutoApproval:
    auto_approval.lock_classes()
    if domain := auto_approval.domain_at_its_limit(step):
        runs = counted(domain.unasked_per_hour, "step")
        why = f"“{domain.name}” has reached its limit of {runs} auto-approved in an hour."
        step_log.record(WORKER, step, events.AutoApprovalLimitReached, why)
        # Or the loop would only go on in an hour.
        auto_approval.close_classes_of([step], why)
    if grounds := auto_approval.grounds(step):
        return grounds
    reconciliation.reconcile(step.proposal)
    raise HeldUp("Its class has been closed, so it needs approval.")


def _passed_gates(step: Step, earlier: list[Step]) -> list[Measurement]:
    turn_came = max((each.ended_at for each in earlier if each.ended_at), default=None)
    passed, waiting = [], []
    for state in states(step.content.gates):
        gate, run = state.definition, state.run
        is_fresh = run is not None and _is_fresh(run, turn_came)
        if run and is_fresh and run.passed:
            passed.append(run.measurement())
        else:
            waiting.append(gate)
        if not is_fresh and not state.is_running:
            request_checks([gate], CheckRun.Purpose.GATE, step.proposal.case)
    if waiting:
        raise HeldUp(f"Waiting for {listing(gate.name for gate in waiting)} to pass.")
    return passed


def _is_fresh(run: CheckRun, turn_came: datetime | None) -> bool:
    if not (run.started_at and run.finished_at) or (turn_came and run.started_at < turn_came):
        return False
    gate, now = run.definition, timezone.now()
    if own := spec_of(gate.rule).gate_lifetime:
        return run.started_at >= now - own
    lifetime = GATE_LIFETIME if gate.sources else reported_gate_lifetime(gate)
    return not lifetime or run.finished_at >= now - lifetime


def _lock_targets(step: Step) -> None:
    """A running or unknown step keeps other proposals off all of its targets."""
    same = Q(assets__in=step.touched)
    locks = {f"asset:{asset.pk}": asset.name for asset in step.touched}
    for target in step.content.targets:
        if target.kind != "asset":
            same |= Q(frozen__targets__contains=[target.json_form()])
            locks[f"{target.kind}:{target.asset}"] = target.asset
    for lock, name in locks.items():
        # Never wait here: two proposals could want the same targets in opposite orders.
        if not try_lock(lock):
            raise HeldUp(f"Another proposal is starting a step on {name}.")
    others = (
        steps_under_way().exclude(kind__in=kinds_without_locks()).exclude(proposal=step.proposal_id)
    )
    if other := others.filter(same).first():
        shared = listing(name for name in other.target_names if name in step.target_names)
        raise HeldUp(f"{other.proposal.case} is still changing {shared}.")
