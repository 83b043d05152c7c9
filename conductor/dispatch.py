"""Starting the steps that are ready. The caller has locked and reconciled the proposal."""

from datetime import timedelta

from django.utils import timezone

from accounts.actors import WORKER
from approvals import content, eligibility, seats
from approvals.models import Proposal, Step
from core.locks import try_lock
from core.text import listing
from incidents.checks.queue import request_runs
from incidents.checks.selectors import CheckState
from incidents.models import CheckRun
from receipts import log
from receipts.proof import events
from receipts.proof.records import Measurement

# A gate's result is used for this long. Then it is measured again.
GATE_KEEPS = timedelta(seconds=30)


class HeldUp(Exception):
    """The step is approved and next in line, but something else has to happen first."""


def start_ready_steps(proposal: Proposal) -> bool:
    """Return whether a step is held up, and so needs another look soon."""
    current = {step.key: step for step in proposal.current_steps()}
    for step in current.values():
        if step.status != Step.Status.WAITING:
            continue
        earlier = [current[key] for key in step.content.after]
        step.held_up_by = ""
        if _is_cleared(proposal, step) and all(e.status == Step.Status.DONE for e in earlier):
            try:
                _start(step, earlier)
            except HeldUp as obstacle:
                step.held_up_by = str(obstacle)
        step.save(update_fields=["status", "started_at", "held_up_by"])
    return any(step.held_up_by for step in current.values())


def _is_cleared(proposal: Proposal, step: Step) -> bool:
    # A hold starts on its own approval. Anything else waits until every step has its own.
    in_turn = step.is_hold or proposal.status == Proposal.Status.RUNNING
    return in_turn and step.is_approved() and content.is_up_to_date(step)


def _start(step: Step, earlier: list[Step]) -> None:
    gates = _passed_gates(step, earlier)
    if not step.is_hold:
        _claim_asset(step)
    incident, live = step.proposal.incident, step.live_seats()
    event = events.StepStarted(
        step=step.facts(),
        seats=[seat.frozen() for seat in live],
        eligible=[seats.approval(seat).approver.who() for seat in live],
        gates=gates,
        handed_to=[person.who() for person in eligibility.doers(step)],
    )
    entry = log.append(incident.log_subject, WORKER.frozen(), event)
    if any(seat.valid_until is None or seat.valid_until < entry.at for seat in live):
        raise RuntimeError("An approval lapsed during dispatch. The next sweep asks for it again.")
    step.status, step.started_at = Step.Status.RUNNING, entry.at
    incident.proof.update(is_binding=True)


def _passed_gates(step: Step, earlier: list[Step]) -> list[Measurement]:
    turn_came = max((each.ended_at for each in earlier if each.ended_at), default=None)
    passed, waiting = [], []
    for gate in step.content.gates:
        state = CheckState.of(gate)
        run = state.run
        is_fresh = (
            run is not None
            and run.started_at is not None
            and run.finished_at is not None
            and (not gate.sources or run.finished_at >= timezone.now() - GATE_KEEPS)
            and (turn_came is None or run.started_at >= turn_came)
        )
        if run and is_fresh and run.passed:
            passed.append(run.measurement())
        else:
            waiting.append(gate)
        if not is_fresh and not state.is_running:
            request_runs([gate], CheckRun.Purpose.GATE, step.proposal.incident)
    if waiting:
        raise HeldUp(f"Waiting for {listing(gate.name for gate in waiting)} to pass.")
    return passed


def _claim_asset(step: Step) -> None:
    """A running step keeps other proposals off its asset."""
    # Never wait here: two proposals could want the same assets in opposite orders.
    if not try_lock(f"asset:{step.asset_id}"):
        raise HeldUp(f"Another proposal is starting a step on {step.asset}.")
    running = Step.objects.filter(asset=step.asset, status=Step.Status.RUNNING).exclude(kind="hold")
    if other := running.exclude(proposal=step.proposal).first():
        raise HeldUp(f"{other.proposal.incident} is still changing {step.asset}.")
