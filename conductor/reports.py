"""A person says how the step that they were handed went."""

from typing import Literal

from django.db import transaction

from accounts.actors import WORKER, Actor
from approvals import eligibility, steps, upkeep
from approvals.models import Proposal, Step
from core.errors import Conflict, Forbidden
from core.text import clean_text, listing


@transaction.atomic
def report_step(
    actor: Actor, step: Step, status: Literal["done", "failed"], note: str = ""
) -> bool:
    """Return False if the person had already reported the same."""
    person = actor.require_person("report on a step")
    proposal = upkeep.lock_proposal(step.proposal)
    step = proposal.steps.get(pk=step.pk)
    if not eligibility.may_report(person, step):
        names = listing(map(str, eligibility.doers(step)), "or") or "its owner"
        raise Forbidden(f"“{step.title}” is for {names} to carry out.")
    note = clean_text(note, "The note on what went wrong", required=status == "failed")
    if (step.status, step.ended_by) == (status, person.name):
        return False
    if step.status == Step.Status.WAITING:
        raise Conflict(f"“{step.title}” has not started, so do not carry it out yet.")
    if step.status == Step.Status.CANCELLED:
        raise Conflict(f"“{step.title}” was cancelled. {step.note}")
    if step.status != Step.Status.RUNNING:
        raise Conflict(f"{step.ended_by} already reported “{step.title}” as {step.status}.")
    steps.end(actor, step, status, note)
    if status == "failed":
        _cancel_steps_after(proposal, step)
        upkeep.set_status(proposal, Proposal.Status.FAILED)
    upkeep.reconcile(proposal)
    return True


def _cancel_steps_after(proposal: Proposal, failed: Step) -> None:
    lost = {failed.key}
    for step in proposal.current_steps():
        if step.is_unfinished and not lost.isdisjoint(step.content.after):
            lost.add(step.key)
            steps.cancel(WORKER, step, f"It came after “{failed.title}”, which failed.")
