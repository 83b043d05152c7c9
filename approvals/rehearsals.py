"""Trying a draft's steps before anyone is asked. It calls out, so no transaction may be open."""

from accounts.actors import Actor
from approvals import content, levels
from approvals.drafts import Draft
from approvals.models import Proposal, Step
from core.schemas import at_field
from receipts.proof.records import Rehearsal

Rehearsals = dict[str, Rehearsal | None]


def rehearse(actor: Actor, draft: Draft, revised: Proposal | None = None) -> Rehearsals:
    """By step key. An unchanged step keeps its rehearsal, and so its row limit and approvals."""
    previous = {step.key: step for step in revised.current_steps()} if revised else {}
    found: Rehearsals = {}
    for position, step in draft.in_order():
        old = previous.get(step.key)
        with at_field("steps", position):
            if old and (old.is_fixed or (old.is_written_as(step) and _still_holds(old))):
                found[step.key] = old.rehearsal
            elif step.is_automatic:
                levels.require_may_propose(actor, step.claimed_assets(), is_automatic=True)
                found[step.key] = step.rehearse()
    return found


def _still_holds(step: Step) -> bool:
    return step.status == Step.Status.WAITING and content.is_up_to_date(step)
