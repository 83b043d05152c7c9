"""Ending steps. The caller holds the incident's lock."""

from typing import Literal

from accounts.actors import WORKER, Actor
from approvals import holds, seats
from approvals.models import Step
from receipts import log
from receipts.proof import events


def end(
    actor: Actor, step: Step, status: Literal["done", "failed", "cancelled"], note: str
) -> None:
    event = events.StepEnded(step=step.pk, title=step.title, status=status, note=note)
    entry = log.append(step.proposal.incident.log_subject, actor.frozen(), event)
    step.status, step.note, step.held_up_by = status, note, ""
    step.ended_at, step.ended_by = entry.at, actor.who().name
    step.save(update_fields=["status", "note", "held_up_by", "ended_at", "ended_by"])
    if step.is_hold and step.started_at and status != "failed":
        # Its owner may have paused it without saying so yet. A forgotten hold is a new outage.
        unsure = "It was never reported as in place. Release it if it is."
        incident, release = step.proposal.incident, step.content.undo.text
        placer, said = (actor, note) if status == "done" else (WORKER, unsure)
        holds.place(placer, incident, step.asset, said, release)


def cancel(actor: Actor, step: Step, reason: str) -> None:
    if step.status == Step.Status.WAITING:
        for seat in step.live_seats():
            seats.void(seat, reason, actor)
    else:
        reason += " It had been handed over, and was never reported as done."
    end(actor, step, "cancelled", reason)
